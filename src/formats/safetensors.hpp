// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

bool looks_like_safetensors(std::span<const std::byte> bytes);

/// The tensors, in the order of their bytes. They point into the mapped file, which they keep open,
/// and must not be written. Only booleans and tensors that aren't aligned are copied.
std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path);

}  // namespace ingot
