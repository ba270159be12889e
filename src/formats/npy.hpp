// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

bool looks_like_npy(std::span<const std::byte> bytes);

/// Whether NumPy saves this type of ml_dtypes as opaque single bytes, and loses which it was.
bool is_saved_as_bytes(DType type);

/// Copies the array out, in row-major order and the host's byte order. `type_of_bytes` is asked
/// only about opaque bytes, which are refused without it.
Tensor decode_npy(std::span<const std::byte> bytes,
                  const std::function<DType()>& type_of_bytes = {});
std::string encode_npy(const Tensor& tensor);

struct NpyHeader {
  /// Empty for opaque bytes.
  std::optional<DType> dtype;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// The two halves of `decode_npy`. The first leaves `bytes` at the elements.
NpyHeader take_npy_header(std::span<const std::byte>& bytes);
Tensor decode_elements(const NpyHeader& header, std::span<const std::byte> bytes,
                       const std::function<DType()>& type_of_bytes = {});

Tensor read_npy(const std::filesystem::path& path);

/// Copies little-endian elements in row-major order, which must fill the shape exactly.
Tensor decode_raw(DType dtype, const std::vector<int64_t>& shape, std::span<const std::byte> bytes);

}  // namespace ingot
