// Tensors on CUDA devices. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot::python {

namespace nb = nanobind;

/// The tensors of one call. They stay alive after it, until its stream is done with them.
class CudaLoans {
 public:
  CudaLoans() = default;
  CudaLoans(const CudaLoans&) = delete;
  CudaLoans& operator=(const CudaLoans&) = delete;
  ~CudaLoans();

  /// Nothing, unless it is a DLPack tensor on a CUDA device. It is ready on the current stream.
  std::optional<Tensor> borrow(nb::handle value);

 private:
  struct Loan {
    std::shared_ptr<const void> owner;
    int device;
    bool is_own;
  };

  std::vector<Loan> loans_;
};

nb::object to_cuda_tensor(Tensor tensor);

}  // namespace ingot::python
