// NumPy's .npz format: a zip archive with a .npy file for each name.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

/// The arrays, in the archive's order.
std::vector<NamedTensor> read_npz(const std::filesystem::path& path);

/// Writes the whole file or nothing. Of arrays that share a name, the last is kept.
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> arrays);

}  // namespace ingot
