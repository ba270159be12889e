#include "verify/verify.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/vectors.hpp"
#include "cli/commands.hpp"
#include "cli/commands/micro.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/model_file.hpp"
#include "cli/progress.hpp"
#include "cli/report/verify_report.hpp"
#include "driver/external_weights.hpp"
#include "session/tuning.hpp"
#include "verify/part.hpp"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

/// Fails now, and not after a long search, if the files can't be written or are the user's own.
void check_reproducer_folder(const VerifyCommand& command) {
  std::error_code ignored;
  fs::path existing = fs::absolute(command.reproducer);
  while (!fs::exists(existing, ignored)) existing = existing.parent_path();
  if (!fs::is_directory(existing, ignored) || access(existing.c_str(), W_OK | X_OK) != 0) {
    fail("can't write the reproducer to {}: {} is not a folder that can be written",
         quote(command.reproducer), quote(existing.string()));
  }
  for (const std::string& name : verify::ModelFile::open(command.model.file)->reproducer_files()) {
    const fs::path path = fs::path(command.reproducer) / name;
    if (!fs::exists(path, ignored)) continue;
    check_output_path(path, command.model);
    for (const std::string& given : {command.call.inputs_file, command.activations_file}) {
      if (fs::equivalent(path, given, ignored)) {
        fail("the reproducer would replace {}; choose another folder", quote(given));
      }
    }
  }
}

/// The activations give the inputs that they hold, unless the flags give any.
std::vector<NamedTensor> arrange_inputs(const Signature& signature, Inputs inputs,
                                        const CallFlags& flags,
                                        const std::optional<verify::Activations>& activations) {
  if (activations && flags.input_values.empty() && flags.inputs_file.empty()) {
    for (const TensorInfo& input : signature.function.inputs) {
      const auto found = activations->find(input.name);
      if (found != activations->end()) inputs.add({input.name, found->second});
    }
  }
  return inputs.arrange_for(signature);
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || contains(std::string_view("_-./"), c);
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word;
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return "'" + word + "'";
}

/// The command that fails again on the reproducer.
std::string replay_command(const VerifyCommand& command) {
  const auto names = verify::ModelFile::open(command.model.file)->reproducer_files();
  const auto file = [&](int k) { return shell_word(fs::path(command.reproducer) / names[k]); };
  std::string text = fmt::format("ingot verify {} --inputs {}", file(0), file(1));
  if (!command.model.target.empty()) text += " --target " + command.model.target;
  if (!command.call.device.empty()) text += " --device " + command.call.device;
  for (const std::string& pass : command.model.disabled_passes) text += " --disabled-pass " + pass;
  for (const std::string& library : command.model.operator_libraries)
    text += " --ops " + shell_word(library);
  for (const std::string& file : command.model.parameters)
    text += " --parameters " + shell_word(file);
  if (command.call.threads > 0) text += fmt::format(" --threads {}", command.call.threads);
  if (command.call.seed) text += fmt::format(" --seed {}", *command.call.seed);
  return text;
}

void check_flags_for_host(const VerifyCommand& command) {
  if (!command.project.empty() || !command.call.project_options.empty())
    fail("verify takes one model; a project or --project-option needs --device micro");
  if (!command.name.empty()) fail("--name needs --device micro");
  const std::pair<std::string_view, bool> lossy[] = {
      {"--quantize", !command.model.quantize.empty()},
      {"--unpad", !command.model.unpad.empty()},
      {"--precision", command.model.precision == "bf16"},
      {"--max-error", command.model.max_error.has_value()}};
  for (const auto& [flag, is_given] : lossy) {
    if (is_given)
      fail(
          "{} changes the results on purpose, so verify can't take it; compare with `ingot run "
          "--expected-output`",
          flag);
  }
  if (command.call.function != "main")
    fail("there is no function {}; a model has only 'main'", quote(command.call.function));
  if (!command.reproducer.empty()) check_reproducer_folder(command);
}

verify::Report make_report(const VerifyCommand& command) {
  const Inputs inputs(command.call, input_shapes(command.model));
  verify::Request request{
      .model = command.model.file,
      .options = compile_options(for_device(command.model, command.call.device)),
      .reproducer = command.reproducer};
  // What is checked is the code that `run` runs, with the schedules that tuning has chosen.
  const ModelSource source(request.model);
  Chooser chooser{source.naming_the_file([&] { return tuned_choices(source, request.options); })};
  request.subject = {standard_pipeline(find_target(request.options), &chooser),
                     module_options(command.call)};
  if (!command.activations_file.empty())
    request.activations = verify::read_activations(command.activations_file);
  request.inputs = [&](const Signature& signature) {
    return arrange_inputs(signature, inputs, command.call, request.activations);
  };
  Progress progress("verifying");
  request.options.on_stage = [&](std::string_view stage) { progress.start_stage(stage); };
  verify::Report report = verify_model(request);
  if (command.model.timing) progress.print_timing();
  return report;
}

/// Of an artifact, only the weights beside it can be checked, so it takes no inputs.
void verify_artifact(const VerifyCommand& command) {
  const CallFlags& call = command.call;
  const bool asks_for_run = !call.input_values.empty() || !call.inputs_file.empty() ||
                            !call.fill_mode.empty() || !call.device.empty() ||
                            !command.model.input_shapes.empty() || !command.project.empty() ||
                            !command.activations_file.empty() || !command.reproducer.empty();
  refuse_compile_flags(command.model);
  const auto weights = asks_for_run ? std::nullopt : check_external_weights(command.model.file);
  if (!weights) {
    fail("{} is already compiled; give the model itself, which the interpreter needs",
         quote(command.model.file));
  }
  const std::string hash = fmt::format("{:02x}", fmt::join(weights->digest, ""));
  const std::string name = printable(weights->path.filename().string());
  if (command.json) return print_json({{"weights", name}, {"hash", hash}});
  print_to(stdout,
           "{} is intact, with the hash {}.\nTo check the results, verify the model itself.\n",
           name, hash);
}

}  // namespace

ExitStatus VerifyCommand::execute() const {
  if (std::error_code missing; call.device == "micro" && fs::is_directory(model.file, missing))
    fail("the interpreter needs the model; write `ingot verify MODEL --device micro PROJECT`");
  if (is_artifact(model)) {
    verify_artifact(*this);
    return ExitStatus::Success;
  }
  if (call.device != "micro") check_flags_for_host(*this);
  const verify::Report report =
      call.device == "micro" ? verify_on_board(*this) : make_report(*this);
  const std::string replay = report.fault && !reproducer.empty() ? replay_command(*this) : "";
  json ? print_json(report_as_json(report, replay))
       : write_to(stdout, report_as_text(report, replay));
  if (!reproducer.empty() && !report.fault) {
    print_to(stderr,
             "ingot: note: no part of the compiled model fails, so there is no reproducer\n");
  }
  return report.agrees() ? ExitStatus::Success : ExitStatus::ResultsDiffer;
}

}  // namespace ingot::cli
