#include "runtime/library.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot {
namespace {

[[noreturn]] void fail_to(std::string_view action) {
  fail("can't {}: {}", action, std::generic_category().message(errno));
}

/// Holds one file, so that what is checked is what is loaded, whatever happens to its name.
class OpenFile {
 public:
  OpenFile(int descriptor, std::string_view action) : descriptor_(descriptor) {
    if (descriptor < 0) fail_to(action);
    fstat(descriptor, &status_);
  }
  ~OpenFile() { close(descriptor_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int descriptor() const { return descriptor_; }
  bool is_regular() const { return S_ISREG(status_.st_mode); }

  /// A path that no other loaded file has had. dlopen answers a path that it knows with the library
  /// it loaded then, and descriptors' numbers come round again, so this spells the file's identity
  /// in steps that lead nowhere: "./" for a one and "/" for a zero.
  std::string unique_path() const {
    // A debugger opens the path too, and to it "self" is the debugger.
    std::error_code error;
    std::string path = std::filesystem::canonical("/proc/self/fd", error).string() + "/";
    if (error) fail("loading an artifact needs /proc: {}", error.message());
    for (const char bit : fmt::format("{:064b}{:b}", status_.st_dev, status_.st_ino)) {
      path += bit == '1' ? "./" : "/";
    }
    return path + std::to_string(descriptor_);
  }

 private:
  int descriptor_;
  struct stat status_{};
};

std::shared_ptr<void> open_code(const OpenFile& file, const CheckBytes& check) {
  if (!file.is_regular()) fail("it is not a regular file");
  const std::string path = file.unique_path();
  check(MappedFile(path).bytes());
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return {handle, dlclose};
  std::string_view reason = dlerror();
  if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
  fail("can't load it: {}", printable(reason));
}

Library load(const OpenFile& file) {
  ArtifactFile artifact;
  const std::shared_ptr<void> owner = open_code(file, [&](std::span<const std::byte> bytes) {
    artifact = read_artifact_file(bytes);
    if (!artifact.native) {
      fail("the artifact is for another architecture ({}); recompile the model with --target host",
           printable(artifact.target));
    }
  });
  void* entry = dlsym(owner.get(), artifact.symbol.c_str());
  if (!entry) fail("the artifact doesn't export {}; compile it again", quote(artifact.symbol));
  return {{owner, reinterpret_cast<const IngotArtifact* (*)()>(entry)()},
          std::make_shared<MappedFile>(file.unique_path())};
}

/// Without O_NONBLOCK, opening a named pipe would wait for a writer.
OpenFile open_for_reading(const std::filesystem::path& path) {
  return {open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "read it"};
}

}  // namespace

std::shared_ptr<void> open_shared_library(const std::filesystem::path& path,
                                          const CheckBytes& check) {
  return open_code(open_for_reading(path), check);
}

Library load_library(const std::filesystem::path& path) { return load(open_for_reading(path)); }

Library load_library(std::span<const std::byte> bytes) {
  constexpr std::string_view kAction = "hold the compiled model in memory";
  const OpenFile file(memfd_create("ingot", MFD_CLOEXEC), kAction);
  while (!bytes.empty()) {
    check_for_interrupt();
    const ssize_t written =
        write(file.descriptor(), bytes.data(), std::min(bytes.size(), kBytesBetweenChecks));
    if (written < 0 && errno != EINTR) fail_to(kAction);
    if (written > 0) bytes = bytes.subspan(written);
  }
  return load(file);
}

}  // namespace ingot
