// An artifact's code, loaded into this process.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "base/file.hpp"
#include "ingot/abi.h"

namespace ingot {

/// The code stays loaded while a copy lives.
struct Library {
  const IngotArtifact* operator->() const { return artifact.get(); }
  const IngotArtifact& operator*() const { return *artifact; }

  std::shared_ptr<const IngotArtifact> artifact;
  /// What it was loaded from.
  std::shared_ptr<const MappedFile> file;
  /// Null unless its weights are in a file beside it.
  std::shared_ptr<const MappedFile> weights;
};

/// Loads what the file holds now, even if an earlier file of that name is still loaded.
Library load_library(const std::filesystem::path& path);

Library load_library(std::span<const std::byte> bytes);

/// Sees the bytes that are about to be loaded, and may throw.
using CheckBytes = std::function<void(std::span<const std::byte>)>;

/// The same for any shared library. The pointer is dlopen's handle.
std::shared_ptr<void> open_shared_library(const std::filesystem::path& path,
                                          const CheckBytes& check);

}  // namespace ingot
