// Tensors on a CUDA device, to and from DLPack.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "ingot/tensor.hpp"

namespace ingot::python {

namespace nb = nanobind;

/// Nothing if it is not on a CUDA device. The tensor is valid while the object lives, and is ready
/// on the current stream.
std::optional<std::pair<Tensor, nb::object>> borrow_from_cuda(nb::handle value);

nb::object to_cuda_tensor(Tensor tensor);

}  // namespace ingot::python
