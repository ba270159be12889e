#include "module.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <string>

#include "threads.hpp"

namespace fake_cuda {
namespace {

// A GPU and the host each do something else where C++ leaves the result open, so that stops a test.
constexpr const char* kCompiler =
    "g++ -std=c++20 -O1 -march=native -ffp-contract=off -fno-strict-aliasing -shared -fPIC -w "
    "-fno-sanitize-recover=all -fsanitize=alignment,bounds,float-cast-overflow,"
    "integer-divide-by-zero,shift,signed-integer-overflow "
    "-include '" DEVICE_HEADER "' -x c++ - -x none '" DRIVER_LIBRARY "' -o ";

/// Such as "sm_90a" or "compute_90".
std::string architecture_of(std::string_view image) {
  if (!image.starts_with("// ")) fault("the image is not from the fake NVRTC");
  return std::string(image.substr(3, image.find('\n') - 3));
}

}  // namespace

int level_of(std::string_view image) {
  const std::string name = architecture_of(image);
  return std::stoi(name.substr(name.find('_') + 1));
}

bool suits(std::string_view image, int level) {
  const std::string name = architecture_of(image);
  const int own = level_of(image);
  if (name.ends_with('a')) return own == level;
  return own <= level && (name.starts_with("compute") || own / 10 == level / 10);
}

void* load_module(std::string_view image) {
  std::string source = architecture_of(image) == "sm_90a" ? "#define HAS_WGMMA\n" : "";
  source += image;
  for (int i = 0;; ++i) {
    const std::string name = "k" + std::to_string(i);
    if (image.find(" " + name + "(") == std::string::npos) break;
    source += "extern const Kernel about_" + name + " = kernel_of<" + name + ">(" + name + ");\n";
  }

  std::string path = std::filesystem::temp_directory_path() / "fake-cuda-XXXXXX";
  close(mkstemp(path.data()));
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* compiler = popen((kCompiler + ("'" + path + "'")).c_str(), "w");
  fputs(source.c_str(), compiler);
  if (pclose(compiler) != 0) fault("the source does not compile");
  void* module = dlopen(path.c_str(), RTLD_NOW);
  std::filesystem::remove(path);
  if (!module) fault(dlerror());
  return module;
}

const Kernel* find_kernel(void* module, const char* name) {
  return static_cast<const Kernel*>(dlsym(module, (std::string("about_") + name).c_str()));
}

}  // namespace fake_cuda
