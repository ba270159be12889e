// An artifact's code, loaded into this process.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "ingot/abi.h"

namespace ingot {

/// The code stays loaded while the pointer lives.
using Library = std::shared_ptr<const IngotArtifact>;

/// Loads what the file holds now, even if an earlier file of that name is still loaded.
Library load_library(const std::filesystem::path& path);

Library load_library(std::span<const std::byte> bytes);

}  // namespace ingot
