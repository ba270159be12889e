#include "runtime/c_header.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/c_text.hpp"
#include "base/check.hpp"

namespace ingot {
namespace {

using Json = nlohmann::json;

std::string comment_text(const Json& value) {
  return c_comment(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string list_tensors(std::string_view role, const Json& tensors) {
  std::string lines;
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::vector<std::string> sizes;
    for (const Json& size : tensors[i].at("shape")) sizes.push_back(comment_text(size));
    const std::string sharing =
        tensors[i].contains("may_share")
            ? ", may share the memory of input " + comment_text(tensors[i].at("may_share"))
            : "";
    const std::string scales = scales_as_text(tensors[i]);
    lines += fmt::format(" *   {} {} \"{}\": {}[{}]{}{}\n", role, i,
                         comment_text(tensors[i].at("name")), comment_text(tensors[i].at("dtype")),
                         fmt::join(sizes, ","), scales.empty() ? "" : ", " + scales, sharing);
  }
  return lines;
}

std::string list_functions(const Json& functions) {
  std::string lines;
  for (size_t i = 0; i < functions.size(); ++i) {
    lines += fmt::format(" * function {} \"{}\"\n", i, comment_text(functions[i].at("name")));
    lines += list_tensors("input", functions[i].at("inputs"));
    lines += list_tensors("output", functions[i].at("outputs"));
  }
  return lines;
}

constexpr std::string_view kTemplate =
    R"(/* Written by Ingot for one compiled model, which is declared at the end. */

{abi}
#ifdef __cplusplus
extern "C" {{
#endif

/*
{functions} */
const IngotArtifact* {symbol}(void);

#ifdef __cplusplus
}}
#endif
)";

}  // namespace

std::string scales_as_text(const Json& port) {
  if (!port.contains("scale")) return "";
  if (!port.contains("axis"))
    return fmt::format("scale {}, zero point {}", port.at("scale").get<float>(),
                       port.at("zero_point").get<int64_t>());
  return fmt::format("along axis {}: scales {}, zero points {}", port.at("axis").get<int>(),
                     fmt::join(port.at("scale").get<std::vector<float>>(), " "),
                     fmt::join(port.at("zero_point").get<std::vector<int64_t>>(), " "));
}

std::string c_header(std::string_view description, std::string_view abi_h_text) {
  const Json parsed = Json::parse(description);
  const std::string symbol = parsed.at("symbol");
  invariant(symbol.starts_with("ingot_") && c_name(symbol) == symbol,
            "an artifact's symbol is a C name");
  return fmt::format(kTemplate, fmt::arg("abi", abi_h_text), fmt::arg("symbol", symbol),
                     fmt::arg("functions", list_functions(parsed.at("functions"))));
}

}  // namespace ingot
