#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingot/dtype.hpp"

namespace ingot {

enum class DeviceKind : int32_t { Cpu = INGOT_CPU, Cuda = INGOT_CUDA, OpenCl = INGOT_OPENCL };

/// A dense row-major array. Copies share the elements. They are in the host's memory, unless
/// `device` says otherwise; then only modules and `to_device` take it.
class Tensor {
 public:
  Tensor() = default;

  /// Allocates zeroed elements. A negative or impossibly large size is a UserError.
  Tensor(DType dtype, std::vector<int64_t> shape);

  /// Uses `data`, which must be aligned for the type, without a copy. `owner` keeps it alive.
  Tensor(DType dtype, std::vector<int64_t> shape, const void* data,
         std::shared_ptr<const void> owner, IngotDevice device = {INGOT_CPU, 0});

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  IngotDevice device() const { return device_; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  const std::shared_ptr<const void>& owner() const { return owner_; }
  void* data() const { return data_; }
  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(data_), byte_size()}; }
  template <typename T>
  std::span<T> elements() const {
    return {static_cast<T*>(data_), byte_size() / sizeof(T)};
  }

  /// The same elements under another shape.
  Tensor reshaped(std::vector<int64_t> shape) const;

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_{0};
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  IngotDevice device_{INGOT_CPU, 0};
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace ingot
