#include "driver/formats.hpp"

#include <array>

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
       return ImportedFunctions{{"main", onnx::import_model(bytes, owner, options)}};
     }},
});

}  // namespace

const Format& format_of(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.empty()) fail("the file is empty");
  if (text.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`");
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    fail("this is text in UTF-16; save it as UTF-8");
  if (looks_like_artifact(bytes)) fail("this is a compiled library, not a model");
  if (text.starts_with("PK\x03\x04")) {
    fail(
        "this is a zip archive, such as a PyTorch checkpoint, and not an ONNX model; unpack it or "
        "export it "
        "to ONNX");
  }
  if (text.size() > 262 && text.substr(257, 5) == "ustar")
    fail("this is a tar archive, not a model; `ingot micro create-project` takes a compiled one");
  const auto format =
      std::ranges::find_if(kFormats, [&](const Format& x) { return x.recognizes(bytes); });
  if (format == kFormats.end()) fail("this is not an ONNX model, a TFLite model or StableHLO");
  return *format;
}

}  // namespace ingot
