#include "emit/gpu/nvrtc.hpp"

#include <dlfcn.h>

#include <memory>
#include <vector>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::emit::gpu {
namespace {

constexpr int kInvalidOption = 5;

void* nvrtc_library() {
  static void* const library = [] {
    void* found = nullptr;
    for (const char* name :
         {"libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"}) {
      if (!found) found = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
    return found;
  }();
  return library;
}

template <typename... Arguments>
int nvrtc(const std::string& name, Arguments... arguments) {
  void* function = dlsym(nvrtc_library(), ("nvrtc" + name).c_str());
  if (!function) fail("this NVRTC lacks nvrtc{}; install CUDA 12 or later", name);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

std::string result_of(void* program, const std::string& kind) {
  size_t size = 0;
  nvrtc("Get" + kind + "Size", program, &size);
  std::string bytes(size, '\0');
  nvrtc("Get" + kind, program, bytes.data());
  return bytes;
}

}  // namespace

bool has_nvrtc() { return nvrtc_library() != nullptr; }

CudaImage compile_cuda(const std::string& source, int level) {
  if (!has_nvrtc()) {
    fail(
        "compiling for CUDA needs NVRTC, and libnvrtc.so.13 and .12 were not found; install the "
        "CUDA toolkit, or add its folder of libraries to LD_LIBRARY_PATH");
  }
  void* program = nullptr;
  const char* const* no_headers = nullptr;
  const int created =
      nvrtc("CreateProgram", &program, source.c_str(), "ingot.cu", 0, no_headers, no_headers);
  if (created != 0) throw std::bad_alloc();
  const std::shared_ptr<void> owner(program, [](void* x) { nvrtc("DestroyProgram", &x); });

  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", level);
  // The source says where a product and a sum round once.
  std::vector options{architecture.c_str(), "--std=c++17", "--fmad=false", "-w",
                      "--ptxas-options=-v"};
  // Its cache would start the driver, and leave the log empty.
  if (int major = 0, minor = 0; nvrtc("Version", &major, &minor) == 0 && 10 * major + minor >= 129)
    options.push_back("--no-cache");
  const int status =
      nvrtc("CompileProgram", program, static_cast<int>(options.size()), options.data());
  const std::string log = result_of(program, "ProgramLog").c_str();
  if (status == kInvalidOption)
    fail("this NVRTC can't compile for sm_{}: {}", level, printable(log));
  if (status != 0) bug("NVRTC refused the kernels:\n" + log);
  return {result_of(program, "CUBIN"), result_of(program, "PTX"), log};
}

}  // namespace ingot::emit::gpu
