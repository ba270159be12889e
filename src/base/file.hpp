// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "base/process.hpp"

namespace ingot {

/// A regular file, mapped read-only. Errors are UserErrors that name the file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  /// An open file, which `name` stands for in errors.
  MappedFile(int descriptor, const std::filesystem::path& name);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

/// A new file that takes the place of `path` on `commit`, and otherwise leaves no trace. It keeps
/// the permissions of a file that it replaces.
class PendingFile {
 public:
  explicit PendingFile(const std::filesystem::path& path, bool executable = false);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

/// False on a machine without /proc.
bool has_descriptor_paths();
/// If it has them: a path that leads to an open file, whatever happens to its name.
std::filesystem::path path_of_descriptor(int descriptor);

/// A private file for code that takes only paths. It is in memory if /proc can name it there, and
/// otherwise in a temporary folder.
class ScratchFile {
 public:
  ScratchFile();
  explicit ScratchFile(std::string_view content);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  void write(std::string_view content);
  const std::filesystem::path& path() const { return path_; }

 private:
  std::optional<TemporaryFolder> folder_;
  std::filesystem::path path_;
  int descriptor_;
};

/// Writes a whole file through a PendingFile.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Creates a folder and its parents, if they are missing.
void make_folder(const std::filesystem::path& path);

/// Refuses an output that would replace the model.
void check_not_same_file(const std::filesystem::path& output, const std::filesystem::path& model);

}  // namespace ingot
