// `verify --device micro`: the model's steps on a board, beside the interpreter.
#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/commands/micro.hpp"
#include "cli/console.hpp"
#include "cli/model_file.hpp"
#include "driver/compile.hpp"
#include "micro/archive/export.hpp"
#include "micro/archive/footprint.hpp"
#include "micro/boards/cores.hpp"
#include "micro/device/trace.hpp"
#include "verify/layers.hpp"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

void check_flags(const VerifyCommand& command) {
  if (!command.reproducer.empty() || !command.activations_file.empty())
    fail("--reproducer and --activations are not for a microcontroller");
  if (command.call.seed.value_or(0) != 0) fail("on a microcontroller, verify draws with --seed 0");
  refuse_flags_of_hosts(command.call);
}

/// Without a project: the board that the options name, or else an emulated one for the target.
micro::Project make_project(const Executable& executable, micro::Options options,
                            const std::string& name, const TemporaryFolder& work) {
  const std::string target =
      micro::board_for_target(executable.state().variants[0].machine.cpu).target;
  for (const micro::Board& board : micro::all_boards()) {
    if (board.target == target && !board.emulator.empty() && !options.contains("board_file"))
      options.emplace("board", board.name);
  }
  micro::export_archive(executable, work / "model.tar", {.name = name});
  micro::Project project = micro::Project::create(work / "project", work / "model.tar", "baremetal",
                                                  options, false, print_note);
  if (!project.is_emulated())
    fail("verify needs the project of a real board, to flash it again; give it after the model");
  return project;
}

/// The host must know where each step leaves its results. Other weights or code can't move those.
void check_same_steps(const micro::Project& project, const Executable& executable) {
  const micro::Interface& interface = project.interface();
  const micro::Library library = micro::make_library(executable, interface.name, interface.board);
  if (micro::model_id_of(micro::code_of(library.files)) == project.model_id()) return;
  if (Json::parse(library.files.at("metadata.json")).at("ingot").at("variants") !=
      project.metadata().at("ingot").at("variants"))
    fail(
        "the project was made from another model, with other flags, or by another Ingot; give the "
        "flags of its compile, or leave the project out");
  print_note("the project's code or weights are not those that the model compiles to now");
}

verify::Report check_layers(const micro::Project& project, const Executable& executable,
                            const CallFlags& call, const Inputs& inputs) {
  const int position = position_of(project, call.function);
  const Tensors arguments = inputs.arrange_for(project.interface().functions[position]);
  micro::check_inputs(project.interface().functions[position], arguments);
  verify::Report report;
  with_traced_device(project, 0, print_note, [&](micro::TracedDevice& device) {
    const loops::Programs& programs = executable.state().variants[device.variant()].programs;
    verify::LayerCheck check(programs[programs[position].shares_with.value_or(position)],
                             arguments);
    Tensors outputs;
    std::string error;
    std::optional<int> last_step;
    try {
      outputs = device.call(position, arguments, [&](const micro::TracedDevice::Stop& stop) {
        last_step = stop.step;
        check.take(stop.step, stop.tensor, stop.row,
                   std::bind_front(&micro::TracedDevice::read, &device));
      });
    } catch (const UserError& stopped) {
      error = fmt::format(
          "{}, {}", last_step ? fmt::format("after step {}", *last_step) : "in its first step",
          stopped.what());
    }
    report = check.finish(outputs, error);
  });
  report.layers->board = project.board().name;
  report.layers->is_emulated = project.is_emulated();
  return report;
}

/// That of the project's compile, or of the board that the options name.
std::string usual_target(const std::optional<micro::Project>& project,
                         const micro::Options& options) {
  if (project) return project->interface().target;
  if (options.contains("board")) return micro::find_board(options.at("board")).target;
  fail("--device micro needs a project after the model, or a --target such as cortex-m4");
}

}  // namespace

verify::Report verify_on_board(const VerifyCommand& command) {
  check_flags(command);
  const Inputs inputs(command.call, input_shapes(command.model));
  const micro::Options options = micro::parse_options(command.call.project_options, print_note);
  std::optional<micro::Project> project;
  if (!command.project.empty()) project.emplace(command.project, "", options);
  if (project && !command.name.empty() && command.name != project->interface().name)
    fail("the project's model is named {}, and not {}", quote(project->interface().name),
         quote(command.name));
  ModelFlags model = command.model;
  if (model.target.empty()) model.target = usual_target(project, options);

  const TemporaryFolder work;
  verify::Report report;
  compile_model(model, [&](const Executable& executable) {
    if (!micro::is_for_firmware(executable))
      fail("the target {} is no microcontroller's; give one such as cortex-m4",
           quote(model.target));
    project ? check_same_steps(*project, executable)
            : void(project = make_project(executable, options, command.name, work));
    report = check_layers(*project, executable, command.call, inputs);
  });
  return report;
}

}  // namespace ingot::cli
