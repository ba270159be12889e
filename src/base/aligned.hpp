// A model's file may hold a tensor at any offset. A large constant of floats is left there, so
// whatever reads a graph's constants either copies bytes or calls `aligned` first.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/mapped_pages.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

/// The tensor itself if its elements are aligned for their type, and otherwise a copy.
inline Tensor aligned(const Tensor& tensor) {
  if (reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  std::byte* next = copy.bytes().data();
  read_in_pieces(tensor.bytes(), [&](auto piece) { next = std::ranges::copy(piece, next).out; });
  return copy;
}

}  // namespace ingot
