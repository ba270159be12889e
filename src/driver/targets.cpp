#include "driver/targets.hpp"

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/gpu/nvrtc.hpp"
#include "emit/llvm/cpu_names.hpp"

namespace ingot {
namespace {

Target best_here(const std::vector<Target>& targets) {
  return *std::find_if(targets.begin(), targets.end() - 1,
                       [](const Target& x) { return runs_here(x.machine); });
}

}  // namespace

std::string target_for_device(std::string_view device) {
  if (device == "cpu" || device == "opencl") return device == "cpu" ? "host" : "opencl";
  const std::vector<DeviceInfo> gpus = devices(DeviceKind::Cuda);
  const auto gpu = [&] { return gpus.at(CudaDeviceScope::current()); };
  const bool is_fit = !gpus.empty() && gpu().level >= kLeastCudaLevel;
  if (device == "auto" && !(is_fit && emit::gpu::has_nvrtc())) return "host";
  if (gpus.empty()) fail("{}", why_no_device(DeviceKind::Cuda));
  if (!is_fit)
    fail("the {} is sm_{}, and Ingot needs sm_{} or later", printable(gpu().name), gpu().level,
         kLeastCudaLevel);
  return fmt::format("sm_{}", gpu().level);
}

std::vector<Target> find_targets(std::string_view names) {
  static const std::string host_cpu = emit::host_cpu_name();
  return targets_named(trimmed(names) == "auto" ? target_for_device("auto") : names, host_cpu);
}

Target find_target(std::string_view names) { return best_here(find_targets(names)); }

std::vector<Target> find_targets(const CompileOptions& options) {
  if (!options.reproducible) return find_targets(options.target);
  if (options.max_error || options.precision == "bf16")
    fail("results can't be reproducible with {}, where the types of layers depend on the CPU",
         options.max_error ? "a largest error" : "the precision bf16");
  return transformed(find_targets(trimmed(options.target) == "auto" ? "host" : options.target),
                     reproducible);
}

Target find_target(const CompileOptions& options) { return best_here(find_targets(options)); }

}  // namespace ingot
