#include <nlohmann/json.hpp>

#include "base/complex.hpp"
#include "base/file.hpp"
#include "base/vectors.hpp"
#include "driver/description.hpp"
#include "driver/export/platforms.hpp"
#include "driver/linked_operators.hpp"
#include "driver/output_path.hpp"
#include "driver/weight_stream.hpp"

namespace ingot {
namespace {

constexpr std::string_view kLoader =
#include "loader.mjs.inc"
    ;
constexpr std::string_view kPlaceOfFileName = "MODULE_FILE";
constexpr std::string_view kPlaceOfDigest = "MODULE_DIGEST";

/// No block of a wasm32's memory may be larger.
constexpr int64_t kLargestBlock = INT32_MAX;

constexpr std::string_view kDeclarations = R"(// Written by Ingot for one compiled model.

export interface Tensor<Data> {{
  data: Data;
  dims: number[];
}}

/** A size is a number, or a name if it is chosen at run time. */
export interface Port {{
  name: string;
  dtype: string;
  shape: (number | string)[];
}}

export interface Model {{
{overloads}  /** Makes the random draws repeatable. */
  setSeed(seed: number | bigint): void;
  /** Ends its threads, and lets its memory go. */
  release(): void;
  readonly threads: number;
  readonly functions: {{ name: string; inputs: Port[]; outputs: Port[] }}[];
}}

export interface Options {{
  /** By default, the module beside this file. */
  source?: string | URL | Response | Blob | BufferSource;
  /** By default, one for each core up to 8. A page that is not isolated gets 1. */
  threads?: number;
}}

export default function load(options?: Options): Promise<Model>;
)";

std::string as_literal(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::string as_relative_url(const std::string& file_name) {
  std::string url = "./";
  for (const unsigned char c : file_name)
    url += c < 128 && (std::isalnum(c) || c == '.' || c == '-' || c == '_')
               ? std::string(1, c)
               : fmt::format("%{:02X}", c);
  return url;
}

/// As `arrayFor` in the loader.
std::string array_for(DType dtype) {
  const int bits = 8 * size_of(dtype) / (is_complex(dtype) ? 2 : 1);
  if (is_complex(dtype) || (is_float(dtype) && bits >= 32))
    return fmt::format("Float{}Array", bits);
  return fmt::format("{}{}{}Array", bits == 64 ? "Big" : "",
                     is_signed_integer(dtype) ? "Int" : "Uint", bits);
}

std::string declarations(const loops::Programs& programs) {
  const auto record = [](const std::vector<loops::Program::Port>& ports) {
    return fmt::format("{{ {} }}", fmt::join(transformed(ports,
                                                         [](const loops::Program::Port& x) {
                                                           return fmt::format(
                                                               "{}: Tensor<{}>", as_literal(x.name),
                                                               array_for(x.type.dtype));
                                                         }),
                                             "; "));
  };
  std::string overloads;
  for (const loops::Program& x : programs)
    overloads +=
        fmt::format("  run(inputs: {}, functionName{}: {}): Promise<{}>;\n", record(x.inputs),
                    x.name == "main" ? "?" : "", as_literal(x.name), record(x.outputs));
  return fmt::format(kDeclarations, fmt::arg("overloads", overloads));
}

void check_fits(std::string_view what, int64_t bytes) {
  if (bytes > kLargestBlock)
    fail("the model's {} take {:.1f} GB, and wasm32 has room for 2.1 GB of them", what,
         bytes / 1e9);
}

}  // namespace

void export_for_web(Executable::State& state, const std::filesystem::path& path,
                    const std::string& symbol) {
  const Variant& variant = state.variants[0];
  const int64_t weight_bytes = emit::room_for_weights(variant.programs);
  check_fits("weights", weight_bytes);
  for (const loops::Program& program : variant.programs)
    check_fits("intermediate values", program.arena_bytes.constant().value_or(0));
  const auto loader_path = std::filesystem::path(path).replace_extension(".mjs");
  const auto types_path = std::filesystem::path(path).replace_extension(".d.mts");
  for (const auto& beside : {loader_path, types_path}) check_not_users_own(beside, kMarkOfIngot);

  const emit::WebModule linked = emit::link_web_module(
      variant.objects, variant.machine, describe(variant, state.variants, symbol), weight_bytes,
      digest_of_weights(state), operators_for(variant.programs, variant.machine));
  std::string script(kLoader);
  script.replace(script.find(kPlaceOfDigest), kPlaceOfDigest.size(),
                 fmt::format("{:02x}", fmt::join(linked.digest, "")));
  script.replace(script.find(kPlaceOfFileName), kPlaceOfFileName.size(),
                 as_relative_url(path.filename()));

  PendingFile module(path);
  PendingFile loader(loader_path);
  PendingFile types(types_path);
  stream_file(linked.frame, state, [&](std::string_view bytes) { module.write(bytes); });
  loader.write(script);
  types.write(declarations(variant.programs));
  for (PendingFile* file : {&module, &loader, &types}) file->commit();
}

}  // namespace ingot
