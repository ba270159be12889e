#include "base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "base/check.hpp"
#include "base/mapped_pages.hpp"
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

int open_regular_file(const std::filesystem::path& path) {
  refuse_special_file("read", path);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to("read", path, errno);
  return descriptor;
}

struct ClosedAfterUse {
  ~ClosedAfterUse() { close(descriptor); }
  int descriptor;
};

void write_all(int descriptor, std::span<const std::byte> bytes,
               const std::filesystem::path& name) {
  read_in_pieces(bytes, [&](std::span<const std::byte> piece) {
    while (!piece.empty()) {
      const ssize_t written = write(descriptor, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) fail_to("write", name, errno);
      if (written > 0) piece = piece.subspan(written);
    }
  });
}

/// Nobody may come to read what they couldn't before, so a group that can't be kept loses its
/// rights.
void take_permissions(int descriptor, const struct stat& old, bool executable) {
  mode_t mode = old.st_mode & ACCESSPERMS;
  if (executable) mode |= (mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2;
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0 && fchown(descriptor, -1, old.st_gid) != 0)
    mode &= ~S_IRWXG;
  fchmod(descriptor, mode);
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path)
    : MappedFile(ClosedAfterUse{open_regular_file(path)}.descriptor, path) {}

MappedFile::MappedFile(int descriptor, const std::filesystem::path& name) {
  struct stat status{};
  fstat(descriptor, &status);
  size_ = status.st_size;
  if (size_ > 0) data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data_ == MAP_FAILED) fail_to("read", name, errno);
  if (data_) remember_mapping(bytes());
}

MappedFile::~MappedFile() {
  if (!data_) return;
  forget_mapping(bytes());
  munmap(data_, size_);
}

PendingFile::PendingFile(const std::filesystem::path& path, bool executable) : path_(path) {
  refuse_special_file("write", path);
  temporary_ = path.parent_path() / fmt::format(".ingot-{:08x}.tmp", std::random_device()());
  struct stat old{};
  const bool replaces = stat(path.c_str(), &old) == 0;
  const mode_t mode = executable ? 0777 : 0666;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     replaces ? mode & S_IRWXU : mode);
  if (descriptor_ < 0) fail_to("write", path, errno);
  if (replaces) take_permissions(descriptor_, old, executable);
}

PendingFile::~PendingFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void PendingFile::write(std::span<const std::byte> bytes) { write_all(descriptor_, bytes, path_); }

void PendingFile::commit() {
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_to("write", path_, errno);
  temporary_.clear();
}

bool has_descriptor_paths() { return access("/proc/self/fd", X_OK) == 0; }

std::filesystem::path path_of_descriptor(int descriptor) {
  // A debugger opens a library's path too, and to it "self" is the debugger.
  return std::filesystem::canonical("/proc/self/fd") / std::to_string(descriptor);
}

ScratchFile::ScratchFile(std::string_view content) : ScratchFile() { write(content); }

ScratchFile::ScratchFile() {
  if (!has_descriptor_paths()) {
    path_ = folder_.emplace() / "ingot";
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU);
  } else {
    descriptor_ = memfd_create("ingot", MFD_CLOEXEC);
  }
  if (descriptor_ < 0)
    fail("can't make a temporary file: {}", std::generic_category().message(errno));
  if (!folder_) path_ = path_of_descriptor(descriptor_);
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::write(std::string_view content) {
  write_all(descriptor_, std::as_bytes(std::span(content)), path_);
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
