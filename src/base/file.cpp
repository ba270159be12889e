#include "base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path, int code) {
  fail("can't {} {}: {}", verb, quote(path.string()), std::generic_category().message(code));
}

/// Renaming over a folder fails late, and over a device such as /dev/null it would succeed.
void refuse_special_file(std::string_view verb, const std::filesystem::path& path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (is_directory(status)) fail_to(verb, path, EISDIR);
  if (is_other(status)) fail("can't {} {}: it is not a regular file", verb, quote(path.string()));
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  refuse_special_file("read", path);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to("read", path, errno);
  struct stat status{};
  fstat(descriptor, &status);
  size_ = status.st_size;
  if (size_ > 0) data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int code = errno;
  close(descriptor);
  if (data_ == MAP_FAILED) fail_to("read", path, code);
}

MappedFile::~MappedFile() {
  if (data_) munmap(data_, size_);
}

PendingFile::PendingFile(const std::filesystem::path& path, bool executable) : path_(path) {
  refuse_special_file("write", path);
  temporary_ = path.parent_path() / fmt::format(".ingot-{:08x}.tmp", std::random_device()());
  descriptor_ =
      open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, executable ? 0777 : 0666);
  if (descriptor_ < 0) fail_to("write", path, errno);
}

PendingFile::~PendingFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void PendingFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to("write", path_, errno);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void PendingFile::commit() {
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_to("write", path_, errno);
  temporary_.clear();
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  PendingFile file(path);
  file.write(content);
  file.commit();
}

void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail_to("create the folder", path, error.value());
}

void check_not_same_file(const std::filesystem::path& output, const std::filesystem::path& model) {
  std::error_code missing;
  if (equivalent(output, model, missing)) {
    fail("writing {} would replace the model itself; choose another path", quote(output.string()));
  }
}

}  // namespace ingot
