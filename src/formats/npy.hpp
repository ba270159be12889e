// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

bool looks_like_npy(std::span<const std::byte> bytes);

/// Copies the array out, in row-major order and the host's byte order.
Tensor decode_npy(std::span<const std::byte> bytes);
std::string encode_npy(const Tensor& tensor);

Tensor read_npy(const std::filesystem::path& path);

/// Copies little-endian elements in row-major order, which must fill the shape exactly.
Tensor decode_raw(DType dtype, const std::vector<int64_t>& shape, std::span<const std::byte> bytes);

}  // namespace ingot
