// Tells a model's format from its content, imports it, and hands it to the pipeline.
#include "driver/pipeline.hpp"
#include "driver/tuning.hpp"
#include "import/onnx/import.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot {

void refuse_foreign(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.empty()) fail("the file is empty");
  if (text.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`");
  }
  if (looks_like_artifact(bytes)) fail("this is a compiled library, not a model");
  if (text.size() >= 8 && text.substr(4, 4) == "TFL3")
    fail("this is a TFLite model, not an ONNX model");
  if (text.starts_with("PK\x03\x04")) {
    fail(
        "this is a zip archive, such as a PyTorch checkpoint, not an ONNX model; unpack it or "
        "export it to ONNX");
  }
  if (!onnx::looks_like_model(bytes)) fail("this is not an ONNX model");
}

namespace {

Executable compile_source(const ModelSource& source, const CompileOptions& options) {
  return source.naming_the_file(
      [&] { return source.compile(options, tuned_choices(source, options)); });
}

}  // namespace

Executable compile(const std::filesystem::path& model, const CompileOptions& options) {
  find_targets(options.target);  // A slip in it is no fault of the file.
  return compile_source(ModelSource(model), options);
}

Executable compile(std::span<const std::byte> model, const CompileOptions& options) {
  return compile_source(ModelSource(model), options);
}

}  // namespace ingot
