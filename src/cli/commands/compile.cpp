#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/compat/tvmc.hpp"
#include "cli/model_file.hpp"
#include "driver/output_path.hpp"
#include "micro/archive/export.hpp"
#include "session/byte_count.hpp"

namespace ingot::cli {
namespace {

std::optional<uint64_t> parse_limit(const char* flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  return with_context([&] { return flag; }, [&] { return parse_byte_count(text); });
}

void compile_firmware(const CompileCommand& command, const CompileRequest& request) {
  check_c_name(command.name);
  const micro::ArchiveOptions options{.format = command.output_format,
                                      .name = command.name,
                                      .board = request.board,
                                      .most_flash = parse_limit("--max-flash", command.max_flash),
                                      .most_ram = parse_limit("--max-ram", command.max_ram)};
  compile_model(request.model, [&](const Executable& executable) {
    with_context([&] { return printable(request.model.file); },
                 [&] { micro::export_archive(executable, command.output, options); });
  });
}

}  // namespace

ExitStatus CompileCommand::execute() const {
  if (is_artifact(model)) fail("{} is already compiled; give the model", quote(model.file));
  const CompileRequest request = translate(*this);
  request.is_firmware ? micro::check_archive_path(output, output_format)
                      : check_library_suffix(output);
  check_output_path(output, model);
  if (request.is_firmware) {
    if (weights == "external") fail("firmware holds its weights in flash; leave out --weights");
    compile_firmware(*this, request);
    return ExitStatus::Success;
  }
  check_output_path(std::filesystem::path(output).replace_extension(".h"), model);
  compile_model(request.model, [&](const Executable& executable) {
    executable.export_library(output, {.name = name, .external_weights = weights == "external"});
  });
  return ExitStatus::Success;
}

}  // namespace ingot::cli
