#include "ops/attention/rotary.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

std::vector<float> frequencies_of_pairs(int64_t size, float base) {
  // Rounded at each step as PyTorch's models do it, since a far position magnifies the difference.
  return transformed(sequence(0, size / 2),
                     [&](int i) { return 1 / std::pow(base, static_cast<float>(2 * i) / size); });
}

Value rotate_pairs(Value x, Value cosine, Value sine, bool interleaved) {
  const Sym pairs = x.dim(-1) / 2;
  const Value wide = cast(x, cosine.dtype());
  const int step = interleaved ? 2 : 1;
  const Value a = slice(wide, -1, 0, pairs, step);
  const Value b = slice(wide, -1, interleaved ? 1 : pairs, pairs, step);
  const auto member = [&](Value y) {
    return unsqueeze(cast(y, x.dtype()), interleaved ? Axes{-1} : Axes{});
  };
  return reshape(concat({member(cosine * a - sine * b), member(sine * a + cosine * b)}, -1),
                 x.shape());
}

}  // namespace ingot
