// Compiled libraries, kept on disk between processes. docs/cache.md has the layout.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "emit/llvm/hasher.hpp"
#include "ingot/module.hpp"

namespace ingot {

/// Whatever goes wrong with the folder or an entry counts as a miss, and is never an error.
class Cache {
 public:
  /// Takes its folder and its size from the environment. A malformed size is a UserError.
  Cache();

  struct Compiled {
    std::shared_ptr<Module> module;
    /// As `record_reports` gave them.
    std::string reports;
  };

  /// Nothing if there is no sound entry.
  std::optional<Compiled> load(const emit::Digest& key, const ModuleOptions& options) const;

  /// The same for an entry that is no library.
  std::optional<std::string> read(const emit::Digest& key) const;

  /// Keeps the library that the module was loaded from.
  void store(const emit::Digest& key, const Compiled& compiled) const;
  void store(const emit::Digest& key, std::string_view content) const;

 private:
  void store_parts(const emit::Digest& key, std::string_view content,
                   std::string_view reports) const;
  bool is_on() const { return capacity_ > 0 && !folder_.empty(); }

  std::filesystem::path folder_;
  uint64_t capacity_;
};

/// A folder beside the entries, for other code. A UserError unless only this user can write it.
std::filesystem::path private_folder_in_cache(const char* name);

}  // namespace ingot
