#include "rewrite/precision/rounded_weights.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/vectors.hpp"

namespace ingot {
namespace {

/// A channel that was quiet in the samples may not be in other inputs, so each is taken to have at
/// least this share of the usual magnitude.
constexpr double kLeastShareOfUsual = 0.1;

std::vector<double> magnitudes_of(const std::vector<double>& mean_squares) {
  std::vector<double> sizes =
      transformed(mean_squares, [](double x) { return std::sqrt(std::max(x, 0.0)); });
  const double usual = std::reduce(sizes.begin(), sizes.end()) / sizes.size();
  for (double& size : sizes)
    size = usual > 0 && std::isfinite(usual) ? size / usual + kLeastShareOfUsual : 1;
  return sizes;
}

/// Floats with a row for each tap and channel.
struct Rows {
  explicit Rows(const Tensor& tensor)
      : all(tensor.elements<float>()), channels(tensor.shape()[1]), outputs(tensor.shape()[2]) {}

  int64_t count() const { return all.size() / outputs; }
  std::span<float> operator[](int64_t row) const { return all.subspan(row * outputs, outputs); }

  std::span<float> all;
  int64_t channels;
  int64_t outputs;
};

Tensor transformed_weights(const Tensor& weights, const InputTransform& transform) {
  const Tensor result(DType::F32, weights.shape());
  const Rows rows(result);
  for (int64_t k = 0; k < rows.count(); ++k) {
    const float factor = 1 / (transform.factors[k % rows.channels] * transform.parts);
    std::ranges::transform(Rows(weights)[k], rows[k].begin(), [&](float x) { return x * factor; });
  }
  const int64_t part = rows.all.size() / transform.parts;
  hadamard(transform.parts, [&](int first, int second) {
    float* a = &rows.all[first * part];
    float* b = &rows.all[second * part];
    for (int64_t i = 0; i < part; ++i) std::tie(a[i], b[i]) = std::pair(a[i] + b[i], a[i] - b[i]);
  });
  return result;
}

void choose_scales(const Rows& rows, double largest_code, double largest_sum,
                   std::span<float> scales) {
  std::vector<float> largest(rows.outputs);
  std::vector<double> total(rows.outputs);
  for (int64_t k = 0; k < rows.count(); ++k) {
    for (int64_t n = 0; const float x : rows[k]) {
      largest[n] = std::max(largest[n], std::abs(x));
      total[n++] += std::abs(x);
    }
  }
  // Rounding may add up to a half to each code. A weight that isn't finite makes its scale so too.
  for (int64_t n = 0; n < rows.outputs; ++n)
    scales[n] =
        std::max({total[n] / (largest_sum - rows.count()), largest[n] / largest_code, 0x1p-120});
}

template <typename Code>
void write_codes(const Rows& rows, const IntegerWeights& result, const std::vector<double>& means) {
  const std::span<const float> scales = result.scales.elements<float>();
  const std::vector<float> reciprocals = transformed(scales, [](float x) { return 1 / x; });
  const std::span<int32_t> sums = result.sums.elements<int32_t>();
  const std::span<float> biases = result.biases.elements<float>();
  for (int64_t k = 0; k < rows.count(); ++k) {
    Code* codes = &result.codes.elements<Code>()[k * rows.outputs];
    const float* weights = rows[k].data();
    const float mean = means[k % rows.channels];
    for (int64_t n = 0; n < rows.outputs; ++n) {
      // The sum's last place is 1, so its low bits hold the nearest integer.
      codes[n] = static_cast<Code>(std::bit_cast<int32_t>(weights[n] * reciprocals[n] + 0x1.8p23F));
      sums[n] += codes[n];
      biases[n] += mean * (weights[n] - codes[n] * scales[n]);
    }
  }
}

}  // namespace

InputTransform equalize(const std::vector<Tensor>& weights, const ChannelStatistics& statistics,
                        bool centers, int parts) {
  const size_t channels = statistics.mean.size();
  std::vector<double> of_weights(channels);
  for (const Tensor& tensor : weights) {
    const Rows rows(tensor);
    for (int64_t k = 0; k < rows.count(); ++k) {
      of_weights[k % channels] += std::transform_reduce(
          rows[k].begin(), rows[k].end(), 0.0, std::plus(), [](double x) { return x * x; });
    }
  }
  InputTransform transform{.parts = parts};
  std::vector<double> of_inputs = statistics.mean_square;
  for (size_t c = 0; c < channels; ++c) {
    const float center = transform.centers.emplace_back(centers ? statistics.mean[c] : 0);
    of_inputs[c] -= double{center} * center;
  }
  of_inputs = magnitudes_of(of_inputs);
  of_weights = magnitudes_of(of_weights);
  for (size_t c = 0; c < channels; ++c)
    transform.factors.push_back(std::sqrt(of_weights[c] / of_inputs[c]));
  return transform;
}

IntegerWeights round_to_integers(const Tensor& weights, DType type, double largest_sum,
                                 const InputTransform& transform,
                                 const ChannelStatistics& statistics) {
  const Tensor floats = transformed_weights(weights, transform);
  const Rows rows(floats);
  const IntegerWeights result{Tensor(type, weights.shape()), Tensor(DType::F32, {rows.outputs}),
                              Tensor(DType::I32, {rows.outputs}),
                              Tensor(DType::F32, {rows.outputs})};
  choose_scales(rows, type == DType::I8 ? INT8_MAX : kLargestInt16Code, largest_sum,
                result.scales.elements<float>());

  // An input that is mixed is centered too, so its mean is 0.
  const std::vector<double> means = transformed(sequence(0, rows.channels), [&](int c) {
    return transform.parts > 1 ? 0
                               : (statistics.mean[c] - transform.centers[c]) * transform.factors[c];
  });
  (type == DType::I8 ? write_codes<int8_t> : write_codes<int16_t>)(rows, result, means);

  std::vector<double> at_centers(rows.outputs);
  for (int64_t k = 0; k < rows.count(); ++k) {
    const double center = transform.centers[k % rows.channels];
    for (int64_t n = 0; const float x : Rows(weights)[k]) at_centers[n++] += center * x;
  }
  for (int64_t n = 0; float& bias : result.biases.elements<float>()) bias += at_centers[n++];
  return result;
}

Tensor round_to_bfloat16(const Tensor& weights) {
  const Tensor halves(DType::BF16, weights.shape());
  std::ranges::transform(weights.elements<float>(), halves.elements<uint16_t>().begin(),
                         [](float x) {
                           const auto bits = std::bit_cast<uint32_t>(x);
                           return std::isnan(x) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
                         });
  return halves;
}

}  // namespace ingot
