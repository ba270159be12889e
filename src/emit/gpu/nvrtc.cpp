#include "emit/gpu/nvrtc.hpp"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::emit::gpu {
namespace {

constexpr int kInvalidOption = 5;

constexpr int kNewestMajor = 13;

std::vector<std::filesystem::path> package_folders;

/// Of the newest CUDA whose code the driver loads. Asking starts no device.
int major_of_driver() {
  int version = 1000 * kNewestMajor;
  if (void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE)) {
    if (void* ask = dlsym(driver, "cuDriverGetVersion"))
      reinterpret_cast<int (*)(int*)>(ask)(&version);
  }
  return version / 1000;
}

void* open_from(const std::filesystem::path& folder, const std::string& name) {
  void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
  // It asks for its other part by name alone.
  std::error_code ignored;
  for (const auto& x : std::filesystem::directory_iterator(library ? folder : "", ignored)) {
    if (x.path().filename().string().starts_with("libnvrtc-builtins.so."))
      dlopen(x.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

void* open_nvrtc(int major) {
  std::vector<std::filesystem::path> packages = package_folders;
  if (Dl_info own; dladdr(&package_folders, &own)) {
    for (std::filesystem::path x = own.dli_fname; x.has_relative_path(); x = x.parent_path()) {
      if (x.filename() == "site-packages" || x.filename() == "dist-packages") packages.push_back(x);
    }
  }
  std::vector<std::filesystem::path> folders{""};
  for (const auto& x : packages)
    folders.push_back(x / "nvidia" / (major == 12 ? "cuda_nvrtc" : fmt::format("cu{}", major)) /
                      "lib");
  folders.emplace_back("/usr/local/cuda/lib64");
  for (const auto& folder : folders) {
    if (void* library = open_from(folder, fmt::format("libnvrtc.so.{}", major))) return library;
  }
  return nullptr;
}

struct Nvrtc {
  void* library;
  /// Otherwise its code is only of use on another machine.
  bool suits_driver;
};

const Nvrtc& found_nvrtc() {
  static const Nvrtc found = [] {
    const int driver = major_of_driver();
    for (const int major : driver == 12 ? std::array{12, 13} : std::array{13, 12}) {
      if (void* library = open_nvrtc(major)) return Nvrtc{library, major <= driver};
    }
    return Nvrtc{};
  }();
  return found;
}

template <typename... Arguments>
int nvrtc(const std::string& name, Arguments... arguments) {
  void* function = dlsym(found_nvrtc().library, ("nvrtc" + name).c_str());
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

void look_for_nvrtc_in(const std::vector<std::string>& folders) {
  package_folders.assign(folders.begin(), folders.end());
}

bool has_nvrtc() { return found_nvrtc().suits_driver; }

CudaImage compile_cuda(const std::string& source, const std::string& architecture) {
  if (!found_nvrtc().library) {
    fail(
        "compiling for CUDA needs NVRTC, and libnvrtc.so.13 and .12 were not found; run `pip "
        "install "
        "'ingot-compiler[cuda]'`, or install the CUDA toolkit");
  }
  void* program = nullptr;
  const char* const* no_headers = nullptr;
  const int created =
      nvrtc("CreateProgram", &program, source.c_str(), "ingot.cu", 0, no_headers, no_headers);
  if (created != 0) throw std::bad_alloc();
  const std::shared_ptr<void> owner(program, [](void* x) { nvrtc("DestroyProgram", &x); });

  const std::string choice = "--gpu-architecture=" + architecture;
  // The source says where a product and a sum round once.
  std::vector options{choice.c_str(), "--std=c++17", "--fmad=false", "-w", "--ptxas-options=-v"};
  // Its cache would start the driver, and leave the log empty.
  if (int major = 0, minor = 0; nvrtc("Version", &major, &minor) == 0 && 10 * major + minor >= 129)
    options.push_back("--no-cache");
  const int status =
      nvrtc("CompileProgram", program, static_cast<int>(options.size()), options.data());
  const std::string log = result_of(program, "ProgramLog").c_str();
  if (status == kInvalidOption)
    fail("this NVRTC can't compile for {}: {}", architecture, printable(trimmed(log)));
  if (status != 0) bug("NVRTC refused the kernels:\n" + log);
  return {result_of(program, "CUBIN"), result_of(program, "PTX"), log};
}

}  // namespace ingot::emit::gpu
