#include "rewrite/column_pairs.hpp"

#include "graph/static_values.hpp"
#include "rewrite/panels.hpp"

namespace ingot {

Value through_column_pairs(Value rhs, const Shape& batch, const Shape& depth, int width) {
  constexpr int kInStep = 4;
  const Sym steps = ceil_div(product(depth), kInStep);
  const Sym pairs = ceil_div(rhs.dim(-1), 2);
  const int rank = batch.size();
  const Value flat = reshape(rhs, joined(batch, Shape{product(depth), rhs.dim(-1)}));
  const Value digits = view(
      flat, joined(batch, Shape{steps, 2, 2, 2, pairs}),
      [&](const Index& i) {
        return joined(part(i, 0, rank), Index{kInStep * i[rank] + i[rank + 1] + 2 * i[rank + 2],
                                              2 * i.back() + i[rank + 3]});
      },
      Scalar(rhs.dtype(), 0));
  return view(through_panels(digits, batch, {steps, 2}, {2, 2}, width / 2), rhs.shape(),
              [&](const Index& i) {
                const Sym k = linearize(part(i, rank, i.size() - 1), depth);
                return joined(part(i, 0, rank), Index{k / kInStep, k % 2, k % kInStep / 2,
                                                      i.back() % 2, i.back() / 2});
              });
}

std::optional<Value> with_folded_columns(Value rhs, const Shape& depth) {
  // Times a byte, less than this fits 24 bits.
  constexpr int64_t kMagnitudeLimit = 1 << 16;
  const std::optional<Tensor> weights =
      rhs.node().is_constant ? StaticValues().tensor(rhs) : std::nullopt;
  if (!weights) return std::nullopt;
  const int64_t columns = weights->shape().back();
  const int64_t matrix = product(depth).constant_term() * columns;
  const std::span<int8_t> plain = weights->elements<int8_t>();
  const Tensor result(DType::I8, weights->shape());
  std::vector<int64_t> magnitudes(weights->size() / matrix * columns);
  for (int64_t i = 0; i < weights->size(); ++i) {
    const bool is_odd = i % columns % 2 == 1;
    const int weight = plain[i] - (is_odd && plain[i - 1] < 0);
    int64_t& magnitude = magnitudes[i / matrix * columns + i % columns];
    if (is_odd) magnitude += std::abs(plain[i]);
    if (weight < INT8_MIN || magnitude >= kMagnitudeLimit) return std::nullopt;
    result.elements<int8_t>()[i] = weight;
  }
  return constant(rhs.graph(), result);
}

}  // namespace ingot
