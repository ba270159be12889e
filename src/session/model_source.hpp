#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "driver/choices.hpp"
#include "driver/formats.hpp"
#include "emit/llvm/hasher.hpp"
#include "ingot/compile.hpp"

namespace ingot {

/// A model that may be compiled again, long after it was opened. Its file may be deleted or
/// replaced meanwhile. If it is rewritten in place, or its external data changes, a compile fails.
class ModelSource {
 public:
  explicit ModelSource(const std::filesystem::path& path);
  /// Keeps a copy of the bytes, and shares the files.
  explicit ModelSource(std::span<const std::byte> bytes, FilesInMemory files = {});
  /// A model that is imported already. It has no declarations.
  explicit ModelSource(ImportedFunction function);

  /// Of the model and its external data, as they were when it was opened.
  const emit::Digest& digest() const { return digest_; }

  Declarations declarations() const { return format_of(bytes_).declarations(bytes_); }

  ImportedFunctions import(const CompileOptions& options) const;

  /// For each of the options' targets. The choices are for the one that this CPU would pick.
  Executable compile(const CompileOptions& options, const Choices& choices) const;

  /// Compiles for only that one, and loads the result.
  std::shared_ptr<Module> load(const CompileOptions& options, const Choices& choices,
                               const ModuleOptions& module_options) const;

  /// Copies the model's file into memory, where rewriting it does no harm.
  void detach();

  /// Runs `action`, with the file's name before any error.
  template <typename Action>
  decltype(auto) naming_the_file(const Action& action) const {
    try {
      return action();
    } catch (Error& error) {
      if (!name_.empty()) error.add_context(name_);
      throw;
    }
  }

 private:
  void copy(std::span<const std::byte> bytes);
  std::optional<std::filesystem::path> folder() const;
  emit::Digest compute_digest() const;
  bool is_resized() const;

  std::string name_;
  std::filesystem::path path_;
  /// Of the file, while it is mapped.
  std::optional<struct stat> status_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  FilesInMemory files_;
  ImportedFunctions imported_;
  emit::Digest digest_;
};

}  // namespace ingot
