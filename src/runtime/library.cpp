#include "runtime/library.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/embedded/weights.hpp"

namespace ingot {
namespace {

/// Holds one file, so that what is checked is what is loaded, whatever happens to its name.
class OpenFile {
 public:
  /// Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail("can't read it: {}", std::generic_category().message(errno));
    fstat(descriptor_, &status_);
    path_ = has_descriptor_paths() ? path_of_descriptor(descriptor_) : absolute(path);
  }
  ~OpenFile() { close(descriptor_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  std::shared_ptr<const MappedFile> map() const {
    if (!S_ISREG(status_.st_mode)) fail("it is not a regular file");
    return std::make_shared<MappedFile>(descriptor_, path_);
  }

  /// The file that the artifact's own runtime maps, if it is there.
  std::shared_ptr<const MappedFile> map_weights() const {
    std::error_code missing;
    const auto path = canonical(path_, missing).replace_extension(embedded::kWeightsSuffix);
    return is_regular_file(path, missing) ? std::make_shared<MappedFile>(path) : nullptr;
  }

  std::shared_ptr<void> open_code() const {
    const std::string path = unique_path();
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
      std::string_view reason = dlerror();
      if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
      fail("can't load it: {}", printable(reason));
    }
    std::shared_ptr<void> code(handle, dlclose);
    // Without /proc, the path is only the file's name.
    if (struct stat now{}; stat(path.c_str(), &now) != 0 || now.st_ino != status_.st_ino)
      fail("it was replaced while it was being loaded; load it again");
    return code;
  }

 private:
  /// A path that no other loaded file has had. dlopen answers a path that it knows with the library
  /// it loaded then, and names and descriptors' numbers come round again, so this spells the file's
  /// identity in steps that lead nowhere: "./" for a one and "/" for a zero.
  std::string unique_path() const {
    std::string path = path_.parent_path().string() + "/";
    for (const char bit : fmt::format("{:064b}{:b}", status_.st_dev, status_.st_ino)) {
      path += bit == '1' ? "./" : "/";
    }
    return path + path_.filename().string();
  }

  int descriptor_;
  struct stat status_{};
  std::filesystem::path path_;
};

}  // namespace

std::shared_ptr<void> open_shared_library(const std::filesystem::path& path,
                                          const CheckBytes& check) {
  const OpenFile file(path);
  check(file.map()->bytes());
  return file.open_code();
}

Library load_library(const std::filesystem::path& path) {
  const OpenFile file(path);
  const std::shared_ptr<const MappedFile> content = file.map();
  const ArtifactFile artifact = read_artifact_file(content->bytes());
  if (!artifact.native) {
    fail("the artifact is for another architecture ({}); recompile the model with --target host",
         printable(artifact.target));
  }
  const std::shared_ptr<void> code = file.open_code();
  void* entry = dlsym(code.get(), artifact.symbol.c_str());
  if (!entry) fail("the artifact doesn't export {}; compile it again", quote(artifact.symbol));
  return {{code, reinterpret_cast<const IngotArtifact* (*)()>(entry)()},
          content,
          artifact.has_external_weights ? file.map_weights() : nullptr};
}

Library load_library(std::span<const std::byte> bytes) {
  return load_library(
      ScratchFile({reinterpret_cast<const char*>(bytes.data()), bytes.size()}).path());
}

}  // namespace ingot
