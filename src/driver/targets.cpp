#include "driver/targets.hpp"

#include "base/check.hpp"
#include "base/text.hpp"
#include "emit/gpu/nvrtc.hpp"
#include "emit/llvm/cpu_names.hpp"

namespace ingot {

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

Target find_target(std::string_view names) {
  const std::vector<Target> targets = find_targets(names);
  return *std::find_if(targets.begin(), targets.end() - 1,
                       [](const Target& x) { return runs_here(x.machine); });
}

}  // namespace ingot
