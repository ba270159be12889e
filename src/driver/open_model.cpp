// Tells a model's format from its content, imports it, and hands it to the pipeline.
#include "base/file.hpp"
#include "driver/pipeline.hpp"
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

Executable compile_bytes(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner,
                         const std::filesystem::path& source, const Target& target,
                         const CompileOptions& options) {
  refuse_foreign(bytes);
  if (options.on_stage) options.on_stage("import");
  const auto folder = source.empty() ? std::nullopt : std::optional(source.parent_path());
  const auto graph =
      onnx::import_model(bytes, owner, {options.input_shapes, options.constants, folder});
  return compile(*graph, target, options, source);
}

}  // namespace

Executable compile(const std::filesystem::path& model, const CompileOptions& options) {
  const Target target = find_target(options.target);
  const auto file = std::make_shared<MappedFile>(model);
  return with_context([&] { return printable(model.string()); },
                      [&] {
                        return compile_bytes(file->bytes(), file, std::filesystem::absolute(model),
                                             target, options);
                      });
}

Executable compile(std::span<const std::byte> model, const CompileOptions& options) {
  const auto copy = std::make_shared<std::vector<std::byte>>(model.begin(), model.end());
  return compile_bytes(*copy, copy, {}, find_target(options.target), options);
}

}  // namespace ingot
