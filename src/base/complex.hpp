// A complex tensor is computed on as floats, with a last axis that holds the two parts.
#pragma once

#include <memory>

#include "ingot/tensor.hpp"

namespace ingot {

/// Any other type is its own.
inline DType part_type(DType type) {
  return type == DType::C64 ? DType::F32 : type == DType::C128 ? DType::F64 : type;
}
inline DType complex_type(DType part) { return part == DType::F64 ? DType::C128 : DType::C64; }

/// It shares the elements. Any other tensor stays as it is.
inline Tensor as_parts(const Tensor& x) {
  if (!is_complex(x.dtype())) return x;
  std::vector<int64_t> shape = x.shape();
  shape.push_back(2);
  return {part_type(x.dtype()), shape, x.data(), std::make_shared<Tensor>(x)};
}

}  // namespace ingot
