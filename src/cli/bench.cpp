#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/text.hpp"
#include "cli/callable.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/model_file.hpp"
#include "cli/peak.hpp"
#include "cli/steps.hpp"

namespace ingot::cli {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr Milliseconds kWarmUpTime = 100ms;
constexpr Milliseconds kMeasureTime = 1s;
constexpr size_t kFewestRuns = 10;

/// The milliseconds of each call, in ascending order.
template <typename Call>
std::vector<double> time_calls(const Call& call, Milliseconds least_time, size_t fewest_runs) {
  std::vector<double> times;
  for (Milliseconds total{}; total < least_time || times.size() < fewest_runs;) {
    const auto start = std::chrono::steady_clock::now();
    call();
    const Milliseconds time = std::chrono::steady_clock::now() - start;
    times.push_back(time.count());
    total += time;
  }
  std::ranges::sort(times);
  return times;
}

/// By nearest rank.
double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

Json described_steps(const Module& module, const std::string& function) {
  const Json description = Json::parse(module.description());
  for (const Json& entry : description.at("functions")) {
    if (entry.at("name") == function) return entry.at("steps");
  }
  bug("the description lacks a function of its artifact");
}

/// Adds to each step what it did between two readings of the profile, `runs` calls apart.
void add_measurements(Json& steps, std::span<const IngotStepProfile> before,
                      std::span<const IngotStepProfile> after, size_t runs, double peak) {
  invariant(steps.size() == after.size(), "the profile has an entry for each step");
  const auto growth = [&](size_t step, int64_t IngotStepProfile::* total) -> double {
    return after[step].*total - before[step].*total;
  };
  double all_nanoseconds = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    all_nanoseconds += growth(i, &IngotStepProfile::nanoseconds);
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    const double nanoseconds = growth(i, &IngotStepProfile::nanoseconds);
    const double gflops = ratio(growth(i, &IngotStepProfile::flops), nanoseconds);
    steps[i]["mean_ms"] = nanoseconds / 1e6 / runs;
    steps[i]["share_of_time"] = ratio(nanoseconds, all_nanoseconds);
    steps[i]["gflop_per_s"] = gflops;
    steps[i]["gb_per_s"] = ratio(growth(i, &IngotStepProfile::bytes), nanoseconds);
    steps[i]["share_of_peak"] = gflops / peak;
  }
}

void print_steps(const Json& steps) {
  Table rows = {{"ms", "time", "GFLOP/s", "peak", "GB/s", "kernel", "schedule", "result", "nodes"}};
  for (const Json& step : steps) {
    const auto number = [&](const char* key) { return step.at(key).get<double>(); };
    rows.push_back({fmt::format("{:.4f}", number("mean_ms")),
                    fmt::format("{:.1f}%", 100 * number("share_of_time")),
                    fmt::format("{:.1f}", number("gflop_per_s")),
                    fmt::format("{:.0f}%", 100 * number("share_of_peak")),
                    fmt::format("{:.1f}", number("gb_per_s")), text_of(step.at("kernel")),
                    text_of(step.at("schedule")), text_of(step.at("result")), list_nodes(step)});
  }
  print_table(stdout, rows, ">>>>><<<<");
}

void print_report(const Json& report) {
  const auto number = [&](const char* key) { return report.at(key).get<double>(); };
  if (report.contains("steps")) {
    print_steps(report.at("steps"));
    print_to(stdout, "\nThe peak is {:.0f} GFLOP/s.\n", number("peak_gflop_per_s"));
  }
  print_to(stdout, "median {:.4g} ms, min {:.4g} ms, p99 {:.4g} ms ({} on {})\n",
           number("median_ms"), number("min_ms"), number("p99_ms"),
           count_of(report.at("runs"), "run"), count_of(report.at("threads"), "thread"));
}

Json measure(Callable& callable, const std::string& name, const Inputs& inputs, bool profile) {
  // Before the first call, no worker spins beside the measurement.
  const double core_peak = profile ? measure_core_peak() : 0;
  const Session::Call first = callable.call(inputs);
  Module& module = *first.module;
  const double peak = core_peak * module.threads();
  const auto call = [&] { module.call(first.arguments, name); };
  time_calls(call, kWarmUpTime, 1);
  const std::vector<IngotStepProfile> warm_up = module.profile(name);
  const std::vector<double> times = time_calls(call, kMeasureTime, kFewestRuns);

  Json report = {{"median_ms", percentile(times, 50)},
                 {"min_ms", times.front()},
                 {"p99_ms", percentile(times, 99)},
                 {"runs", times.size()},
                 {"threads", module.threads()}};
  if (profile) {
    report["peak_gflop_per_s"] = peak;
    report["steps"] = described_steps(module, name);
    add_measurements(report["steps"], warm_up, module.profile(name), times.size(), peak);
  }
  return report;
}

}  // namespace

ExitStatus BenchCommand::execute() const {
  const Inputs inputs(call, input_shapes(model));
  Callable callable(model, call.function, {.threads = call.threads, .profile = profile});
  const Json report =
      with_context([&] { return printable(model.file); },
                   [&] { return measure(callable, call.function, inputs, profile); });
  (json ? print_json : print_report)(report);
  return ExitStatus::Success;
}

}  // namespace ingot::cli
