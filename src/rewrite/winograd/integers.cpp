// A difference of bytes has 9 bits, and the transforms enlarge it at most 100 times, which int16
// holds. Sums may wrap, so a result is known modulo 2^32, times the transforms' gain. The odd
// factor of that has an inverse, and the even one costs a few of the 32 bits.
#include "rewrite/winograd/integers.hpp"

#include <bit>
#include <numeric>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/winograd/method.hpp"

namespace ingot::winograd {
namespace {

uint32_t inverse_of_odd(uint32_t x) {
  // Each of Newton's steps doubles the count of right bits, which starts at 3.
  uint32_t inverse = x;
  for (int step = 0; step < 4; ++step) inverse *= 2 - x * inverse;
  return inverse;
}

Tensor converted(const Tensor& from, DType type, auto source, auto target) {
  const Tensor to(type, from.shape());
  std::ranges::copy(from.elements<decltype(source)>(), to.elements<decltype(target)>().begin());
  return to;
}

int64_t largest_result(const Tensor& weights) {
  const int64_t length = weights.size() / weights.shape()[0];
  int64_t largest = 0;
  for (int64_t first = 0; first < weights.size(); first += length) {
    const std::span<const int16_t> filter = weights.elements<int16_t>().subspan(first, length);
    largest =
        std::max(largest, std::transform_reduce(filter.begin(), filter.end(), int64_t{0},
                                                std::plus(), [](int x) { return std::abs(x); }));
  }
  return largest * UINT8_MAX;
}

class IntegerMethod : Method {
 public:
  explicit IntegerMethod(Tiling tiling) : Method(std::move(tiling), for_integers) {
    for (const TiledAxis& axis : axes_) gain_ *= gain_of_integers(axis.results);
  }

  bool is_exact_for(const Tensor& weights) const {
    return largest_result(weights) << std::countr_zero(gain_) <= INT32_MAX;
  }

  Value convolve(Value image, const Tensor& weights) const {
    const Tensor filters =
        converted(transform_weights(converted(weights, DType::F32, int16_t(), float())), DType::I16,
                  float(), int16_t());
    const Value enlarged =
        convolve_tiles(stored(move_axis(image, 1, -1)), constant(image.graph(), filters));
    const int shift = std::countr_zero(gain_);
    return map(without_tiles(enlarged), [&](Expr x) {
      return x * static_cast<int32_t>(inverse_of_odd(gain_ >> shift)) >> shift;
    });
  }

 private:
  uint32_t gain_ = 1;
};

}  // namespace

std::optional<Value> convolve_integers(Value image, const Tensor& weights, const Window& window,
                                       const Shape& result, int side) {
  const auto has_matrices = [](const TiledAxis& axis) {
    return axis.results == 1 || (axis.taps() == 3 && axis.window.stride == 1);
  };
  for (; side > 1; side /= 2) {
    const Tiling tiling(window, result, side);
    if (!std::ranges::all_of(tiling.axes, has_matrices)) break;
    if (const IntegerMethod method(tiling); method.is_exact_for(weights))
      return method.convolve(image, weights);
  }
  return std::nullopt;
}

}  // namespace ingot::winograd
