// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace ingot {

/// A regular file, mapped read-only. Errors are UserErrors that name the file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

/// A new file that takes the place of `path` on `commit`, and otherwise leaves no trace.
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

/// Writes a whole file through a PendingFile.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Creates a folder and its parents, if they are missing.
void make_folder(const std::filesystem::path& path);

/// Refuses an output that would replace the model.
void check_not_same_file(const std::filesystem::path& output, const std::filesystem::path& model);

}  // namespace ingot
