#include "cli/commands/micro.hpp"

#include <cmath>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/console.hpp"
#include "cli/model_file.hpp"
#include "micro/archive/footprint.hpp"
#include "micro/device/device.hpp"
#include "micro/device/trace.hpp"

namespace ingot::cli {
namespace {

micro::Project project_of(const ProjectFlags& flags) {
  return {flags.folder, flags.platform, micro::parse_options(flags.options, print_note)};
}

/// Instructions or cycles. It is null for a board without a counter.
nlohmann::ordered_json counted(const micro::Project& project, int64_t ticks) {
  const double in_tick = project.instructions_in_tick();
  if (ticks == 0 && in_tick == 0) return {};
  return std::llround(static_cast<double>(ticks) * std::max(in_tick, 1.0));
}

const char* unit_of(const micro::Project& project) {
  return project.instructions_in_tick() > 0 ? "instructions" : "cycles";
}

}  // namespace

ExitStatus CreateProjectCommand::execute() const {
  micro::Project::create(project.folder, archive, project.platform,
                         micro::parse_options(project.options, print_note), project.force,
                         print_note);
  return ExitStatus::Success;
}

ExitStatus BuildProjectCommand::execute() const {
  project_of(project).build(project.force);
  return ExitStatus::Success;
}

ExitStatus FlashProjectCommand::execute() const {
  project_of(project).flash();
  return ExitStatus::Success;
}

int position_of(const micro::Project& project, const std::string& function) {
  if (project.is_standalone())
    fail(
        "a standalone project takes no calls; create one with --project-option "
        "project_type=host_driven");
  const auto names = transformed(project.interface().functions, std::mem_fn(&FunctionInfo::name));
  if (!contains(names, function))
    fail("there is no function {}; the functions are {}", quote(function),
         fmt::join(transformed(names, quote), ", "));
  return std::ranges::find(names, function) - names.begin();
}

void refuse_flags_of_hosts(const CallFlags& call) {
  if (call.threads > 1 || !call.max_memory.empty())
    fail("--threads and --max-memory are not for a microcontroller");
}

std::optional<micro::Project> open_project(const ModelFlags& model, const CallFlags& call) {
  if (call.device != "micro") {
    if (!call.project_options.empty()) fail("--project-option needs --device micro");
    return std::nullopt;
  }
  micro::Project project = project_of({model.file, "", call.project_options});
  refuse_compile_flags(model);
  refuse_flags_of_hosts(call);
  return project;
}

std::vector<NamedTensor> run_on_board(const micro::Project& project, const CallFlags& call,
                                      const Inputs& inputs) {
  const int position = position_of(project, call.function);
  const FunctionInfo& info = project.interface().functions[position];
  const std::vector<Tensor> arguments = inputs.arrange_for(info);
  std::vector<NamedTensor> named;
  for (const Tensor& output : micro::Device(project, call.seed).call(position, arguments).outputs)
    named.push_back({info.outputs[named.size()].name, output});
  return named;
}

void watch_board(const micro::Project& project) {
  watch(project, [](std::string_view line) { print_to(stdout, "{}\n", printable(line)); });
}

nlohmann::ordered_json measure_on_board(const micro::Project& project, const CallFlags& call,
                                        const Inputs& inputs) {
  constexpr int kRuns = 3;
  const int position = position_of(project, call.function);
  const FunctionInfo& info = project.interface().functions[position];
  const std::vector<Tensor> arguments = inputs.arrange_for(info);
  const micro::Footprint footprint =
      measure_footprint(project.model_folder(), project.interface(), project.board());
  micro::Device device(project, call.seed);
  const auto calls =
      transformed(sequence(0, kRuns), [&](int) { return device.call(position, arguments); });
  auto times = transformed(calls, [](const auto& x) {
    return std::chrono::duration<double, std::milli>(x.time).count();
  });
  std::ranges::sort(times);
  const uint32_t ticks =
      std::ranges::min(transformed(calls, std::mem_fn(&micro::Device::Call::ticks)));
  const uint32_t stack_bytes =
      std::ranges::max(transformed(calls, std::mem_fn(&micro::Device::Call::stack_bytes)));
  return {{"median_ms", times[kRuns / 2]},
          {"min_ms", times.front()},
          {"p99_ms", times.back()},
          {"runs", kRuns},
          {"board", project.board().name},
          {"emulated", project.is_emulated()},
          {unit_of(project), counted(project, ticks)},
          {"flash_bytes", footprint.flash_bytes},
          {"ram_bytes", device.arena_bytes() + micro::port_bytes(info) + stack_bytes},
          {"arena_bytes", device.arena_bytes()},
          {"stack_bytes", stack_bytes}};
}

nlohmann::ordered_json profile_on_board(const micro::Project& project, const CallFlags& call,
                                        const Inputs& inputs) {
  const int position = position_of(project, call.function);
  const std::vector<Tensor> arguments = inputs.arrange_for(project.interface().functions[position]);
  nlohmann::ordered_json steps;
  std::vector<int64_t> ticks;
  std::vector<int64_t> launches;
  with_traced_device(project, call.seed, print_note, [&](micro::TracedDevice& device) {
    steps = device.steps(position);
    ticks = launches = std::vector<int64_t>(steps.size());
    device.call(position, arguments, [&](const micro::TracedDevice::Stop& stop) {
      if (stop.tensor > 0) return;
      ticks[stop.step] += stop.ticks;
      ++launches[stop.step];
    });
  });
  const double total = std::accumulate(ticks.begin(), ticks.end(), 0.0);
  if (total == 0)
    print_note(fmt::format(
        "the {} counts no cycles, so the steps have no times; see 'counter' in docs/boards.md",
        project.is_emulated() ? "emulated " + project.board().name : project.board().name));
  for (size_t i = 0; i < ticks.size(); ++i)
    steps.at(i).update({{unit_of(project), counted(project, ticks[i])},
                        {"share_of_time", total == 0 ? nlohmann::ordered_json()
                                                     : nlohmann::ordered_json(
                                                           static_cast<double>(ticks[i]) / total)},
                        {"launches", launches[i]}});
  return steps;
}

}  // namespace ingot::cli
