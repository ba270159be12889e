#include "rewrite/paired/balanced_weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "rewrite/paired/thirds.hpp"
#include "rewrite/weights/exactness.hpp"

namespace ingot {
namespace {

/// Of normally distributed weights, 0.08% are this small beside the rest.
constexpr float kNegligible = 0x1p-10;
constexpr double kMostNegligibleShare = 0.125;
/// A smaller factor, or the square of a weight that it is too small for, would be subnormal.
constexpr double kLeastFactor = 0x1p-60;

/// The power of two that is nearest to the root of a mean square.
double nearest_power(double mean_square) {
  return std::max(std::exp2(std::round(std::log2(mean_square) / 2)), kLeastFactor);
}

class Balancer {
 public:
  explicit Balancer(const Tensor& weights)
      : all_(weights.elements<float>()),
        taps_(weights.shape()[0]),
        channels_(weights.shape()[1]),
        columns_(weights.shape()[2]),
        row_factors_(DType::F32, {taps_, channels_}),
        column_factors_(DType::F32, {columns_}),
        is_dead_(columns_) {}

  std::optional<BalancedWeights> run(int width) {
    if (look_exact(all_)) return std::nullopt;
    find_row_factors();
    find_column_factors();

    const int64_t third = padded_third(taps_, channels_);
    const Tensor panels(DType::F32, {(columns_ + width - 1) / width, taps_ * third, 3, width});
    std::vector<double> pair_products(columns_);
    std::vector<int> negligible(columns_);
    std::vector<float> rest(3 * columns_);
    for (int64_t triple = 0; triple < taps_ * third; ++triple) {
      for (int place = 0; place < 3; ++place) {
        const std::span own(&rest[place * columns_], columns_);
        const int64_t channel = place * third + triple % third;
        if (channel < channels_) {
          divide_row(triple / third * channels_ + channel, own, negligible);
        } else {
          std::ranges::fill(own, 0);
        }
        for (int64_t first = 0; first < columns_; first += width) {
          const int64_t line = (first / width * taps_ * third + triple) * 3 + place;
          std::copy_n(&own[first], std::min<int64_t>(width, columns_ - first),
                      &panels.elements<float>()[line * width]);
        }
      }
      for (int64_t n = 0; n < columns_; ++n)
        pair_products[n] += double{rest[n]} * rest[columns_ + n];
    }
    if (loses_bits_) return std::nullopt;
    for (int64_t n = 0; n < columns_; ++n) {
      if (!is_dead_[n] && negligible[n] > kMostNegligibleShare * rows()) return std::nullopt;
    }
    const Tensor rounded(DType::F32, {columns_});
    std::ranges::copy(pair_products, rounded.elements<float>().begin());
    return BalancedWeights{row_factors_, column_factors_, panels, rounded};
  }

 private:
  int64_t rows() const { return taps_ * channels_; }
  std::span<const float> row(int64_t k) const { return all_.subspan(k * columns_, columns_); }

  void find_row_factors() {
    std::vector<double> squares(rows());
    for (int64_t k = 0; k < rows(); ++k) {
      squares[k] = std::transform_reduce(row(k).begin(), row(k).end(), 0.0, std::plus(),
                                         [](double x) { return x * x; });
    }
    const double largest = std::ranges::max(squares);
    std::minstd_rand signs;
    for (int64_t k = 0; float& factor : row_factors_.elements<float>()) {
      const double square = squares[k++];
      factor = square == 0 ? 0 : nearest_power(square / largest) * (signs() & 0x100 ? -1 : 1);
    }
  }

  float row_reciprocal(int64_t k) const {
    const float factor = row_factors_.elements<float>()[k];
    return factor == 0 ? 0 : 1 / factor;
  }

  void find_column_factors() {
    std::vector<double> squares(columns_);
    for (int64_t k = 0; k < rows(); ++k) {
      const double reciprocal = row_reciprocal(k);
      for (int64_t n = 0; const float x : row(k)) squares[n++] += x * reciprocal * (x * reciprocal);
    }
    for (int64_t n = 0; n < columns_; ++n) {
      const double factor = nearest_power(squares[n] / rows());
      is_dead_[n] = factor == kLeastFactor;
      column_factors_.elements<float>()[n] = squares[n] == 0 ? 0 : factor;
      column_reciprocals_.push_back(1 / factor);
    }
  }

  void divide_row(int64_t k, std::span<float> rest, std::span<int> negligible) {
    const float reciprocal = row_reciprocal(k);
    const std::span<const float> weights = row(k);
    for (int64_t n = 0; n < columns_; ++n)
      rest[n] = weights[n] * reciprocal * column_reciprocals_[n];
    if (reciprocal == 0) return;
    int underflows = 0;
    for (int64_t n = 0; n < columns_; ++n) {
      const float size = std::abs(rest[n]);
      negligible[n] += int{size < kNegligible};
      underflows += int{size < std::min(std::abs(weights[n]), std::numeric_limits<float>::min())};
    }
    loses_bits_ |= underflows > 0;
  }

  std::span<const float> all_;
  int64_t taps_;
  int64_t channels_;
  int64_t columns_;
  Tensor row_factors_;
  Tensor column_factors_;
  std::vector<float> column_reciprocals_;
  /// Training has let all its weights decay to nothing.
  std::vector<bool> is_dead_;
  bool loses_bits_ = false;
};

}  // namespace

std::optional<BalancedWeights> balance(const Tensor& weights, int width) {
  return Balancer(weights).run(width);
}

}  // namespace ingot
