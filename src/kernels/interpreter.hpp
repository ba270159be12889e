// What a kernel means: its statements, one at a time and in their order.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// Another way to compute, which shows what rounding does to a kernel.
struct Rounding {
  /// What stands in for a type.
  std::function<DType(DType)> type_for = std::identity();
  /// If there is one, it gets each operation with its operands and result, and returns what to
  /// keep.
  std::function<Scalar(ScalarOp, std::span<const Scalar>, Scalar)> adjust = {};
};

/// Returns how many iterations its loops took. A check that fails is a UserError, and so is one
/// iteration too many.
int64_t interpret(const Definition& kernel, const std::vector<Tensor>& arguments,
                  const Rounding& rounding = {}, int64_t most_iterations = INT64_MAX);

}  // namespace ingot::kernels
