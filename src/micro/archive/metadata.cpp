// Reading metadata.json, which may have been edited or made elsewhere.
#include <nlohmann/json.hpp>
#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/archive/library.hpp"

namespace ingot::micro {
namespace {

TensorInfo read_port(const nlohmann::json& port) {
  const std::optional<DType> dtype = parse_dtype(port.at("dtype").get<std::string>());
  const std::vector<int64_t> shape = port.at("shape");
  double size = 8;
  for (const int64_t each : shape) size *= each < 0 ? HUGE_VAL : std::max<int64_t>(each, 1);
  if (!dtype || size > 8.0 * kMaxDim)
    fail("metadata.json is damaged: no tensor is like {}", printable(port.dump()));
  return {port.at("name"), *dtype, shape,
          transformed(shape, [](int64_t x) { return std::to_string(x); })};
}

Interface read_interface(const nlohmann::json& metadata) {
  if (!metadata.contains("ingot"))
    fail(
        "Ingot didn't write this archive; compile the model again with `ingot compile "
        "--output-format mlf`");
  const nlohmann::json& own = metadata["ingot"];
  if (const int version = own.at("format_version"); version != kLibraryFormatVersion)
    fail("its format has the version {}, and this Ingot reads {}; use a newer Ingot", version,
         kLibraryFormatVersion);
  Interface interface{.name = own.at("name"),
                      .board = own.at("board"),
                      .draws = own.value("draws", false),
                      .arena_bytes = INT32_MAX,
                      .weight_bytes = INT32_MAX};
  check_c_name(interface.name);
  interface.target = metadata.at("modules").at(interface.name).at("target").at(0);
  for (const nlohmann::json& x : own.at("functions"))
    interface.functions.push_back({{x.at("name"), transformed(x.at("inputs"), read_port),
                                    transformed(x.at("outputs"), read_port)},
                                   x.at("faults")});
  if (interface.functions.empty()) fail("metadata.json is damaged: it lists no function");
  for (const nlohmann::json& x : own.at("variants")) {
    interface.arena_bytes = std::min<int64_t>(interface.arena_bytes, x.at("arena_bytes"));
    interface.weight_bytes = std::min<int64_t>(interface.weight_bytes, x.at("weight_bytes"));
  }
  return interface;
}

}  // namespace

Interface Interface::read(std::string_view metadata) {
  try {
    // Printing or copying JSON takes stack for each level.
    constexpr int kDeepest = 32;
    return read_interface(nlohmann::json::parse(metadata, [](int depth, auto, auto&) {
      if (depth > kDeepest) fail("metadata.json is damaged: it nests too deeply");
      return true;
    }));
  } catch (const nlohmann::json::exception& error) {
    fail("metadata.json is damaged: {}", printable(error.what()));
  }
}

std::string Interface::macro(std::string_view suffix) const {
  std::string text = fmt::format("{}_{}", prefix(), suffix);
  for (char& c : text) c = static_cast<char>(std::toupper(c));
  return text;
}

std::string Interface::symbol(size_t function) const {
  if (function == 0) return prefix() + "_run";
  const std::string own = c_name(functions[function].name);
  const bool is_shared =
      std::ranges::count(functions, own, [](const Function& x) { return c_name(x.name); }) > 1;
  return fmt::format("{}_run{}_{}", prefix(), is_shared ? std::to_string(function) : "", own);
}

std::vector<std::string> Interface::symbols() const {
  return transformed(sequence(0, functions.size()), [&](int i) { return symbol(i); });
}

int64_t bytes_of(const TensorInfo& tensor) {
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(),
                         static_cast<int64_t>(size_of(tensor.dtype)), std::multiplies());
}

int64_t port_bytes(const FunctionInfo& function) {
  int64_t bytes = 0;
  for (const TensorInfo& port : joined(function.inputs, function.outputs)) bytes += bytes_of(port);
  return bytes;
}

}  // namespace ingot::micro
