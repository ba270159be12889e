// Compiling a model from its file or its bytes.
#include "driver/pipeline.hpp"
#include "session/tuning.hpp"

namespace ingot {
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
