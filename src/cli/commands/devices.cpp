#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "driver/targets.hpp"
#include "emit/gpu/nvrtc.hpp"
#include "emit/llvm/cpu_names.hpp"
#include "ingot/device.hpp"

namespace ingot::cli {

ExitStatus DevicesCommand::execute() const {
  const auto best = find_target("auto").core.device;
  nlohmann::ordered_json all = nlohmann::ordered_json::array();
  Table rows = {{"device", "number", "name", "memory", "target", ""}};
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl}) {
    const std::string device(name_of(kind));
    const std::vector<DeviceInfo> found = devices(kind);
    if (found.empty() && !json) print_note(why_no_device(kind));
    if (kind == DeviceKind::Cuda && !found.empty() && !emit::gpu::has_nvrtc() && !json)
      print_note(
          "no NVRTC that suits the driver was found; run `pip install 'ingot-compiler[cuda]'`");
    for (const DeviceInfo& x : found) {
      const bool is_cpu = kind == DeviceKind::Cpu;
      const std::string name = is_cpu ? emit::host_cpu_name() : printable(x.name);
      const std::string target = is_cpu        ? find_target("host").machine.cpu
                                 : x.level > 0 ? fmt::format("sm_{}", x.level)
                                               : device;
      const int64_t number = &x - found.data();
      const bool is_best = kind == best && number == 0;
      const bool is_usable = kind != DeviceKind::Cuda || x.level >= kLeastCudaLevel;
      const std::string note =
          !is_usable ? fmt::format("unusable: Ingot needs sm_{} or later", kLeastCudaLevel)
          : is_best  ? "auto"
                     : "";
      all.push_back({{"device", device},
                     {"number", number},
                     {"name", name},
                     {"memory_bytes", x.memory_bytes},
                     {"target", target},
                     {"usable", is_usable},
                     {"auto", is_best}});
      rows.push_back({device, std::to_string(number), name,
                      fmt::format("{:.1f} GB", x.memory_bytes / 1e9), target, note});
    }
  }
  json ? print_json(all) : print_table(stdout, rows, "<><><<", "");
  return ExitStatus::Success;
}

}  // namespace ingot::cli
