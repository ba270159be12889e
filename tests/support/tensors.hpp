// Making and comparing tensors in tests.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "ingot/error.hpp"
#include "ingot/tensor.hpp"

namespace ingot::test {

Tensor tensor_of(DType dtype, std::vector<int64_t> shape, const std::vector<double>& elements);
std::vector<double> elements_of(const Tensor& tensor);

/// Types and shapes are the same, and floats differ by at most `tolerance` times the larger of 1
/// and the expected value. NaN equals NaN.
::testing::AssertionResult agree(const std::vector<Tensor>& actual,
                                 const std::vector<Tensor>& expected, double tolerance = 0);

/// The message of the UserError that `action` throws, or "" if it returns.
std::string refusal(const std::function<void()>& action);

inline auto is_refused(const std::string& cause) {
  return ::testing::ThrowsMessage<UserError>(::testing::HasSubstr(cause));
}

/// Both compute the same, or both refuse.
::testing::AssertionResult behave_alike(const std::function<std::vector<Tensor>()>& actual,
                                        const std::function<std::vector<Tensor>()>& expected,
                                        double tolerance);

}  // namespace ingot::test
