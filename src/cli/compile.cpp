#include "base/check.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/model_file.hpp"

namespace ingot::cli {

ExitStatus CompileCommand::execute() const {
  if (is_artifact(model)) fail("{} is already compiled; give the model", quote(model.file));
  check_output_path(output, model);
  check_output_path(std::filesystem::path(output).replace_extension(".h"), model);
  compile_model(model, [&](const Executable& executable) {
    executable.export_library(output, {.name = name});
  });
  return ExitStatus::Success;
}

}  // namespace ingot::cli
