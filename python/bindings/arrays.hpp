// Arrays to tensors and back. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "ingot/tensor.hpp"

namespace ingot::python {

namespace nb = nanobind;

/// Comes before the rest.
void import_numpy();

nb::object numpy_dtype(DType type);

/// Lends tensors that are valid while it lives. They own nothing, so they can go without the GIL.
class BorrowedArrays {
 public:
  /// Takes a NumPy array or scalar or a DLPack tensor, and copies it only if it isn't dense,
  /// aligned and in the host's byte order.
  Tensor borrow(nb::handle value);

 private:
  std::vector<nb::object> arrays_;
};

/// A NumPy array that shares the elements.
nb::object to_array(Tensor tensor);

}  // namespace ingot::python
