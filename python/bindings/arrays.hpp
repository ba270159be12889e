// Arrays to tensors and back. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <functional>
#include <memory_resource>
#include <optional>
#include <vector>

#include "base/scalar.hpp"
#include "device.hpp"
#include "ingot/tensor.hpp"

namespace ingot::python {

namespace nb = nanobind;

nb::object numpy_dtype(DType type);

/// Lends tensors that are valid while it lives. They own nothing, so they can go without the GIL.
class BorrowedArrays {
 public:
  /// For a module on CUDA, DLPack tensors may be on the device.
  explicit BorrowedArrays(DeviceKind device = DeviceKind::Cpu) : device_(device) {}

  /// Takes a NumPy array or scalar or a DLPack tensor, and copies it only if it isn't dense,
  /// aligned and in the host's byte order.
  Tensor borrow(nb::handle value);

  /// The same without a copy, so that what is written to it reaches the caller.
  Tensor borrow_writable(nb::handle value);

  /// Those two as the C interface's tensors, and a number as one of rank 0.
  IngotTensor lend(nb::handle value);
  IngotTensor lend_writable(nb::handle value);
  IngotTensor lend(Scalar number);

  /// For what else a call needs. A call with few arguments allocates nothing.
  std::pmr::memory_resource* memory() { return &memory_; }

 private:
  std::optional<IngotTensor> lend_from_cuda(nb::handle value);
  int64_t* copy_of(std::span<const int64_t> shape);

  DeviceKind device_;
  CudaLoans on_cuda_;
  std::array<std::byte, 1024> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<nb::object> arrays_{&memory_};
};

/// Of a NumPy dtype.
DType dtype_of(nb::handle descriptor);

/// A Python or NumPy number, if it fits the type. An integer type takes no float.
Scalar to_scalar(nb::handle number, DType type);

/// A NumPy array, or a CudaTensor, that shares the elements.
nb::object to_array(Tensor tensor);

/// An int64 for each item of an array of strings or objects, or of nested lists.
Tensor encode_objects(nb::handle value, const std::function<int64_t(nb::handle)>& encode);

/// An array with an object for each int64.
nb::object decode_objects(const Tensor& codes, const std::function<nb::object(int64_t)>& decode);

}  // namespace ingot::python
