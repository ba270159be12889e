#include "verify/closeness.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "verify/arithmetic.hpp"

namespace ingot::verify {
namespace {

constexpr int64_t kMaxSample = 4096;

/// Below it, a type's precision falls.
double smallest_normal(DType type) {
  return type == DType::F16 ? 0x1p-14 : type == DType::F64 ? DBL_MIN : FLT_MIN;
}

}  // namespace

TensorType type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.shape())}; }

double distance(Scalar a, Scalar b) {
  const double x = a.to_double();
  const double y = b.to_double();
  // Large integers that differ may be the same double.
  if (x == y) return is_float(a.dtype()) || is_float(b.dtype()) || a.to_int() == b.to_int() ? 0 : 1;
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y) ? 0 : HUGE_VAL;
  return std::abs(x - y);
}

double typical(int64_t count, const std::function<double(int64_t)>& number) {
  // A large prime step doesn't keep to one column.
  const int64_t step = count <= kMaxSample ? 1 : 2'654'435'761;
  std::vector<double> sample;
  for (int64_t i = 0; i < std::min(count, kMaxSample); ++i) {
    if (const double x = number(i * step % count); std::isfinite(x)) sample.push_back(x);
  }
  if (sample.empty()) return 0;
  const auto middle = sample.begin() + (std::ssize(sample) - 1) / 2;
  std::ranges::nth_element(sample, middle);
  return *middle;
}

double negligible_error(DType type) {
  if (!is_approximate(type)) return 0;
  return type == DType::F64 ? 1e-13 : type == DType::F32 ? 1e-5 : 4 * unit_roundoff(type);
}

double notable_error(DType type) {
  return negligible_error(type) * (type == DType::F32 || type == DType::F64 ? 10 : 1);
}

Scale::Scale(const Tensor& tensor, DType type) {
  // Zeros say nothing of the size of the others, and numbers past this are a mask's.
  const double masked = type == DType::F16 ? 1e4 : 1e9;
  floor_ = smallest_normal(type) + typical(tensor.size(), [&](int64_t i) {
             const double size = std::abs(get_element(tensor, i).to_double());
             return size > 0 && size < masked ? size : NAN;
           });
}

double Scale::at(Scalar element) const {
  const double size = std::abs(element.to_double());
  return floor_ + (std::isfinite(size) ? size : 0);
}

WorstError worst_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return {1, 0};
  const Scale scale(expected, actual.dtype());
  WorstError worst;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Scalar right = get_element(expected, i);
    const double error = std::min(distance(get_element(actual, i), right) / scale.at(right), 1.0);
    if (error > worst.error) worst = {error, i};
  }
  return worst;
}

}  // namespace ingot::verify
