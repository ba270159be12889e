#include "ops/matrix/qr.hpp"

#include "base/vectors.hpp"

namespace ingot::matrix {
namespace {

Numbers zero_unless(Value condition, const Numbers& x) {
  return x.each([&](Value y) { return where(condition, y, 0); });
}

/// The vector of the reflection `k`, from the column that stores it.
Numbers vector_in(const Numbers& column, const Sym& k) {
  const Value down = offsets(column, -2, k);
  return choose(greater(down, 0), column, cast(equal(down, 0), column.real.dtype())).each(stored);
}

Numbers reflected(const Numbers& x, const Numbers& v, const Numbers& tau) {
  return x - v * (tau * inner_product(v, x, -2)).each(stored);
}

/// Reflects the column `k` onto the diagonal, and returns the matrix and the tau.
std::pair<Numbers, Numbers> reflect_column(const Numbers& a, const Sym& k) {
  const Value down = offsets(a, -2, k);
  const Value across = offsets(a, -1, k);
  const Numbers column = line(a, -1, k);
  // A column of subnormal numbers would have too few digits for a reflection that is unitary.
  const Numbers lower = zero_unless(greater_equal(down, 0), column);
  const Value scale = scale_of(lower, {-2});
  const Numbers x = (lower / scale).each(stored);
  const Numbers head = line(x, -2, k);
  const Value has_tail =
      reduce(greater(down, 0) & not_equal(rough_size(x), 0), ScalarOp::Or, {-2}, true);
  const Value reflects = head.imag ? has_tail | not_equal(head.imag, 0) : has_tail;

  const Value size = sqrt(sum(squared_size(x), {-2}, true));
  const Value is_negative = less(head.real, 0) | less(1 / head.real, 0);
  const Value beta = where(is_negative, size, -size);
  const Numbers tau = zero_unless(reflects, (Numbers(beta) - head) / beta);
  const Numbers done = choose(reflects & greater_equal(down, 0),
                              choose(equal(down, 0), beta * scale, x / (head - beta)), column)
                           .each(stored);
  const Numbers rest = reflected(a, vector_in(done, k), conjugate(tau));
  return {
      choose(equal(across, 0), done, choose(greater(across, 0) & greater_equal(down, 0), rest, a)),
      tau};
}

PivotedQr factorize(const Numbers& a, bool pivots) {
  const Sym steps = min(a.rows(), a.columns());
  const Value unmoved = broadcast_to(offsets(a, -1), a.batch_and({1, a.columns()}));
  if (steps == 0) return {{a, diagonal(a)}, unmoved};
  const Values start = joined(Values{unmoved}, a.parts());
  const Values results =
      repeat(a.graph(), steps, start, [&](Body&, const Sym& k, const Values& carried) {
        Value order = carried[0];
        Numbers now = a.with_parts(carried, 1);
        if (pivots) {
          const Value sizes = length(zero_unless(greater_equal(offsets(now, -2, k), 0), now), -2);
          const Value chosen = arg_extreme(where(less(offsets(now, -1, k), 0), -1, sizes),
                                           ScalarOp::Max, -1, false, true);
          order = exchanged(order, -1, k, chosen).real;
          now = exchanged(now, -1, k, chosen).each(stored);
        }
        const auto [next, tau] = reflect_column(now, k);
        return joined(Values{order}, next.parts(), tau.parts());
      });
  const Numbers taus = a.with_parts(results, start.size()).each([](Value stack) {
    return move_axis(squeeze(stack, {-1}), 0, -1);
  });
  return {{a.with_parts(results, 1), taus}, results[0]};
}

}  // namespace

Numbers Reflections::times(const Numbers& x, bool is_adjoint) const {
  const Sym count = taus.columns();
  if (count == 0) return x;
  return x.with_parts(
      repeat(x.graph(), count, x.parts(), [&](Body& body, const Sym& step, const Values& carried) {
        const Sym k = is_adjoint ? step : count - 1 - step;
        const Numbers tau = line(captured(body, taus), -1, k);
        const Numbers v = vector_in(line(captured(body, vectors), -1, k), k);
        return reflected(x.with_parts(carried), v, is_adjoint ? conjugate(tau) : tau).parts();
      }));
}

Numbers Reflections::columns(const Sym& count) const {
  return times(identity(vectors, vectors.rows(), count));
}

Reflections qr(const Numbers& a) { return factorize(a, false).factors; }

PivotedQr pivoted_qr(const Numbers& a) { return factorize(a, true); }

}  // namespace ingot::matrix
