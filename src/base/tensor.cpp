#include "ingot/tensor.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/check.hpp"
#include "base/limits.hpp"

namespace ingot {
namespace {

int64_t count_elements(const std::vector<int64_t>& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("the shape [{}] has a negative size", fmt::join(shape, ","));
  }
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count) || count > kMaxElements) {
      fail("the shape [{}] has more than 2^40 elements", fmt::join(shape, ","));
    }
  }
  return count;
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(count_elements(shape_)) {
  // calloc leaves large blocks untouched until they are written.
  data_ = std::calloc(std::max<size_t>(byte_size(), 1), 1);
  if (!data_) fail("no memory for a tensor of shape [{}]", fmt::join(shape_, ","));
  owner_ = std::shared_ptr<void>(data_, std::free);
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, const void* data,
               std::shared_ptr<const void> owner, IngotDevice device)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(count_elements(shape_)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)),
      device_(device) {}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  Tensor result(dtype_, std::move(shape), data_, owner_, device_);
  if (result.size_ != size_) {
    fail("can't reshape [{}] to [{}]", fmt::join(shape_, ","), fmt::join(result.shape_, ","));
  }
  return result;
}

}  // namespace ingot
