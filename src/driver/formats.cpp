#include "driver/formats.hpp"

#include <array>

#include "formats/file_kind.hpp"
#include "import/mlir/import.hpp"
#include "import/onnx/declarations.hpp"
#include "import/onnx/import.hpp"
#include "import/tflite/import.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot {
namespace {

using Bytes = Format::Bytes;
using Owner = std::shared_ptr<const void>;

constexpr auto kFormats = std::to_array<Format>({
    {"TFLite", tflite::looks_like_model,
     [](Bytes bytes) { return tflite::read_declarations(tflite::read_model(bytes)); },
     [](Bytes) { return std::set<std::string_view>(); },
     [](Bytes bytes, const Owner& owner, const ImportOptions& options) {
       return tflite::import_model(tflite::read_model(bytes), owner, options);
     }},
    {"StableHLO", mlir::looks_like_model,
     [](Bytes bytes) { return mlir::File(bytes).declarations(); },
     [](Bytes) { return std::set<std::string_view>(); },
     [](Bytes bytes, const Owner&, const ImportOptions& options) {
       return mlir::File(bytes).import(options);
     }},
    {"ONNX", onnx::looks_like_model,
     [](Bytes bytes) { return onnx::read_declarations(onnx::read_model(bytes)); },
     [](Bytes bytes) { return onnx::external_locations(onnx::read_model(bytes)); },
     [](Bytes bytes, const Owner& owner, const ImportOptions& options) {
       ImportedFunction main{"main"};
       main.graph = onnx::import_model(bytes, owner, options, &main.scales);
       return ImportedFunctions{main};
     }},
});

}  // namespace

const Format& format_of(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.empty()) fail("the file is empty");
  if (looks_like_artifact(bytes)) fail("this is a compiled library, not a model");
  if (const auto other = other_kind_of(text); other && !tflite::looks_like_model(bytes))
    fail("this is {}, and not an ONNX model, a TFLite model or StableHLO; {}", other->what,
         other->advice);
  const auto format =
      std::ranges::find_if(kFormats, [&](const Format& x) { return x.recognizes(bytes); });
  if (format == kFormats.end()) fail("this is not an ONNX model, a TFLite model or StableHLO");
  return *format;
}

}  // namespace ingot
