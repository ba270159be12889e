// Arrays to tensors and back. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "base/scalar.hpp"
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

  /// The same without a copy, so that what is written to it reaches the caller.
  Tensor borrow_writable(nb::handle value);

 private:
  std::vector<nb::object> arrays_;
};

/// Of a NumPy dtype.
DType dtype_of(nb::handle descriptor);

/// A Python or NumPy number, if it fits the type. An integer type takes no float.
Scalar to_scalar(nb::handle number, DType type);

/// A NumPy array that shares the elements.
nb::object to_array(Tensor tensor);

}  // namespace ingot::python
