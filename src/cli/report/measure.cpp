#include "cli/report/measure.hpp"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include <ctime>
#include <numeric>
#include "base/check.hpp"
#include "cli/report/peak.hpp"
#include "ingot/device.hpp"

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

Json chosen_sizes(const FunctionInfo& function, const std::vector<Tensor>& arguments) {
  Json sizes = Json::object();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorInfo& input = function.inputs[i];
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] < 0) sizes[input.dim_names[axis]] = arguments[i].shape()[axis];
    }
  }
  return sizes;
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
    if (peak > 0) steps[i]["share_of_peak"] = gflops / peak;
  }
}

}  // namespace

Json measure(Callable& callable, const std::string& name, const Inputs& inputs, bool profile) {
  // Before the first call, no worker spins beside the measurement.
  const double core_peak = profile ? measure_core_peak() : 0;
  const Session::Call first = callable.call(inputs);
  Module& module = *first.module;
  const double peak = module.device() == DeviceKind::Cpu ? core_peak * module.threads() : 0;
  // A program that cares for speed keeps its tensors on the GPU.
  const bool is_cuda = module.device() == DeviceKind::Cuda;
  std::vector<Tensor> arguments = first.arguments;
  for (Tensor& x : arguments) x = to_device(x, is_cuda ? DeviceKind::Cuda : DeviceKind::Cpu);
  const auto call = [&] {
    module.call(arguments, name);
    if (is_cuda) CudaStreamScope::synchronize();
  };
  time_calls(call, kWarmUpTime, 1);
  const std::vector<IngotStepProfile> warm_up = module.profile(name);
  const std::clock_t start = std::clock();
  const std::vector<double> times = time_calls(call, kMeasureTime, kFewestRuns);
  const double cpu_time = 1e3 * (std::clock() - start) / CLOCKS_PER_SEC;

  Json report = {{"median_ms", percentile(times, 50)},
                 {"min_ms", times.front()},
                 {"p99_ms", percentile(times, 99)},
                 {"mean_ms", std::reduce(times.begin(), times.end()) / times.size()},
                 {"cpu_ms", cpu_time / times.size()},
                 {"runs", times.size()},
                 {"threads", module.threads()},
                 {"device", name_of(module.device())}};
  if (profile) {
    if (peak > 0) report["peak_gflop_per_s"] = peak;
    report["sizes"] = chosen_sizes(module.function(name), first.arguments);
    report["steps"] = described_steps(module, name);
    add_measurements(report["steps"], warm_up, module.profile(name), times.size(), peak);
  }
  return report;
}

}  // namespace ingot::cli
