#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/commands/micro.hpp"
#include "cli/compat/google_benchmark.hpp"
#include "cli/console.hpp"
#include "cli/model_file.hpp"
#include "cli/report/measure.hpp"
#include "cli/report/steps.hpp"

namespace ingot::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_steps(const Json& steps) {
  Table rows = {{"ms", "time", "GFLOP/s", "peak", "GB/s", "kernel", "schedule", "result", "nodes"}};
  for (const Json& step : steps) {
    const auto number = [&](const char* key) { return step.at(key).get<double>(); };
    rows.push_back({fmt::format("{:.4f}", number("mean_ms")),
                    fmt::format("{:.1f}%", 100 * number("share_of_time")),
                    fmt::format("{:.1f}", number("gflop_per_s")),
                    step.contains("share_of_peak")
                        ? fmt::format("{:.0f}%", 100 * number("share_of_peak"))
                        : "",
                    fmt::format("{:.1f}", number("gb_per_s")), text_of(step.at("kernel")),
                    text_of(step.at("schedule")), text_of(step.at("result")), list_nodes(step)});
  }
  print_table(stdout, rows, ">>>>><<<<");
}

void print_board_steps(const Json& steps, const std::string& unit) {
  Table rows = {{"step", unit, "time", "launches", "kernel", "schedule", "result", "nodes"}};
  for (const Json& step : steps) {
    const Json& share = step.at("share_of_time");
    rows.push_back({std::to_string(rows.size() - 1),
                    step.at(unit).is_null() ? "" : step.at(unit).dump(),
                    share.is_null() ? "" : fmt::format("{:.1f}%", 100 * share.get<double>()),
                    step.at("launches").dump(), text_of(step.at("kernel")),
                    text_of(step.at("schedule")), text_of(step.at("result")), list_nodes(step)});
  }
  print_table(stdout, rows, ">>>><<<<");
}

void print_board_report(const Json& report) {
  const bool is_emulated = report.at("emulated");
  const char* unit = report.contains("instructions") ? "instructions" : "cycles";
  if (report.contains("steps")) print_board_steps(report.at("steps"), unit);
  print_to(stdout, "{} {} on the {}{}; {} bytes of flash, {} of RAM\n",
           report.at(unit).is_null() ? "uncounted" : report.at(unit).dump(), unit,
           is_emulated ? "emulated " : "", text_of(report.at("board")),
           report.at("flash_bytes").dump(), report.at("ram_bytes").dump());
}

void print_report(const Json& report) {
  const auto number = [&](const char* key) { return report.at(key).get<double>(); };
  if (report.contains("steps")) print_steps(report.at("steps"));
  if (report.contains("peak_gflop_per_s")) {
    print_to(stdout, "\nThe peak is {:.0f} GFLOP/s.\n", number("peak_gflop_per_s"));
  }
  print_to(stdout, "median {:.4g} ms, min {:.4g} ms, p99 {:.4g} ms ({} on {})\n",
           number("median_ms"), number("min_ms"), number("p99_ms"),
           count_of(report.at("runs"), "run"),
           report.at("device") == "cpu" ? count_of(report.at("threads"), "thread")
                                        : text_of(report.at("device")));
}

}  // namespace

ExitStatus BenchCommand::execute() const {
  const bool is_google = repetitions > 0 || !google_format.empty() || !time_unit.empty();
  const Inputs inputs(call, input_shapes(model));
  if (const auto project = open_project(model, call)) {
    if (is_google) fail("the --benchmark flags and --time_unit are not for a microcontroller");
    Json report = measure_on_board(*project, call, inputs);
    if (profile) report["steps"] = profile_on_board(*project, call, inputs);
    (json ? print_json : print_board_report)(report);
    return ExitStatus::Success;
  }
  Callable callable(model, call, profile);
  std::vector<Json> reports;
  with_context([&] { return printable(model.file); },
               [&] {
                 do reports.push_back(measure(callable, call.function, inputs, profile));
                 while (reports.size() < repetitions);
               });
  if (!is_google) {
    (json ? print_json : print_report)(reports[0]);
  } else {
    (json || google_format == "json" ? print_json : print_google_table)(
        as_google_benchmark(call.function, reports, time_unit.empty() ? "ms" : time_unit));
  }
  return ExitStatus::Success;
}

}  // namespace ingot::cli
