#include "driver/gpu_code.hpp"

#include <future>

#include "base/file.hpp"
#include "base/vectors.hpp"
#include "emit/gpu/nvrtc.hpp"
#include "emit/gpu/source.hpp"

namespace ingot {

std::vector<std::string> compile_for_gpu(const loops::Programs& programs, const Machine& machine,
                                         const std::filesystem::path& dump_to) {
  using namespace emit::gpu;
  const auto dump = [&](const std::string& name, std::string_view text) {
    if (!dump_to.empty()) write_file(dump_to / name, text);
  };
  const bool is_cuda = machine.device == DeviceKind::Cuda;
  const std::string text = source(programs, is_cuda ? Language::Cuda : Language::OpenCl);
  dump(is_cuda ? "kernels.cu" : "kernels.cl", text);
  if (!is_cuda) return {text};

  const auto start = [&](const std::string& architecture) {
    return std::async(std::launch::async, compile_cuda, std::cref(text), architecture).share();
  };
  // What is compiled for sm_90a has `wgmma`, and runs on no later GPU.
  const auto is_special = [&](int level) {
    return level == kWarpgroupLevel && text.find("wgmma.mma_async") != std::string::npos;
  };
  const auto compiles = transformed(machine.gpu_levels, [&](int level) {
    return start(fmt::format("sm_{}{}", level, is_special(level) ? "a" : ""));
  });
  const int last = machine.gpu_levels.back();
  const auto for_later_gpus =
      is_special(last) ? start(fmt::format("compute_{}", last)) : compiles.back();

  std::vector<std::string> images;
  for (size_t i = compiles.size(); i-- > 0;) {
    const CudaImage& image = compiles[i].get();
    dump(fmt::format("kernels-sm_{}.ptx", machine.gpu_levels[i]), image.ptx.c_str());
    dump(fmt::format("kernels-sm_{}.cubin", machine.gpu_levels[i]), image.machine_code);
    dump(fmt::format("ptxas-sm_{}.txt", machine.gpu_levels[i]), image.log);
    images.push_back(image.machine_code);
  }
  images.push_back(for_later_gpus.get().ptx);
  return images;
}

}  // namespace ingot
