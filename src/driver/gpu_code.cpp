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

  auto compiles = transformed(machine.gpu_levels, [&](int level) {
    return std::async(std::launch::async, compile_cuda, std::cref(text), level);
  });
  std::vector<std::string> images;
  for (size_t i = 0; i < compiles.size(); ++i) {
    CudaImage image = compiles[i].get();
    dump(fmt::format("ptxas-sm_{}.txt", machine.gpu_levels[i]), image.log);
    images.insert(images.begin(), std::move(image.machine_code));
    if (i + 1 == compiles.size()) images.push_back(std::move(image.ptx));
  }
  return images;
}

}  // namespace ingot
