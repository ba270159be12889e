#include "support/tensors.hpp"

#include <cmath>

#include "base/scalar.hpp"
#include "base/shape.hpp"
#include "base/vectors.hpp"
#include "ingot/error.hpp"

namespace ingot::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Tensor tensor_of(DType dtype, std::vector<int64_t> shape, const std::vector<double>& elements) {
  const Tensor tensor(dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i) set_element(tensor, i, {dtype, elements.at(i)});
  return tensor;
}

std::vector<double> elements_of(const Tensor& tensor) {
  return transformed(sequence(0, tensor.size()),
                     [&](int i) { return get_element(tensor, i).to_double(); });
}

AssertionResult agree(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                      double tolerance) {
  if (actual.size() != expected.size()) return AssertionFailure() << "the counts differ";
  for (size_t output = 0; output < actual.size(); ++output) {
    const auto type_of = [](const Tensor& x) {
      return TensorType{x.dtype(), to_shape(x.shape())}.str();
    };
    const std::string type = type_of(expected[output]);
    if (type_of(actual[output]) != type) {
      return AssertionFailure() << "output " << output << " is " << type_of(actual[output])
                                << ", not " << type;
    }
    for (int64_t i = 0; i < actual[output].size(); ++i) {
      const Scalar got = get_element(actual[output], i);
      const Scalar wanted = get_element(expected[output], i);
      const double x = got.to_double();
      const double y = wanted.to_double();
      const bool close =
          (std::isnan(x) && std::isnan(y)) ||
          (std::isfinite(y) && std::abs(x - y) <= tolerance * std::max(1.0, std::abs(y)));
      if (got == wanted || (is_float(got.dtype()) && close)) continue;
      return AssertionFailure() << fmt::format("element {} of output {} ({}) is {}, not {}", i,
                                               output, type, got, wanted);
    }
  }
  return AssertionSuccess();
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const UserError& error) {
    return error.what();
  }
}

AssertionResult behave_alike(const std::function<std::vector<Tensor>()>& actual,
                             const std::function<std::vector<Tensor>()>& expected,
                             double tolerance) {
  std::vector<Tensor> got;
  std::vector<Tensor> wanted;
  const std::string refused = refusal([&] { got = actual(); });
  const std::string expected_refusal = refusal([&] { wanted = expected(); });
  if (refused.empty() != expected_refusal.empty()) {
    return AssertionFailure() << "refused with \"" << refused << "\", not \"" << expected_refusal
                              << "\"";
  }
  return agree(got, wanted, tolerance);
}

}  // namespace ingot::test
