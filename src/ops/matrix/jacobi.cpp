#include "ops/matrix/jacobi.hpp"

#include "base/vectors.hpp"
#include "ops/complex_math.hpp"

namespace ingot::matrix {
namespace {

constexpr int kMostSweeps = 100;
constexpr double kRounding = 0x1p-53;
/// A row counts as no shorter than the root of this, so that rows of noise come to rest.
constexpr double kLeastSquare = 1e-280;

Value hypotenuse(Value a, Value b) {
  return map({a, b}, [](const Exprs& e) { return magnitude({e[0], e[1]}); });
}

/// Step s pairs the rows whose numbers add up to s, modulo their count, so a sweep has each pair
/// once. A row that is its own partner rests.
struct Pairing {
  Sym count;
  Sym step;

  Sym partner(const Sym& row) const { return step - row + count * min(max(row - step, 0), 1); }

  Numbers partners(const Numbers& x) const {
    return x.each([&](Value y) {
      return view(y, y.shape(), [&](Index i) {
        i[i.size() - 2] = partner(i[i.size() - 2]);
        return i;
      });
    });
  }
};

/// Rotates each pair so that its element of the form vanishes. `is_unfinished` says which matrices
/// to rotate, and in the result, which rows were further than `tolerance` from that.
Rotated rotate_pairs(const Rotated& now, const Pairing& pairing, Form form, Value tolerance) {
  const auto partners = [&](const Numbers& x) { return pairing.partners(x); };
  const Numbers& left = form == Form::Gram ? now.rows : now.rotations;
  const Value own = inner_product(left, now.rows, -1).real;
  // The two rows of a pair get the same bits here, so their halves of the rotation agree.
  const Numbers one_way = inner_product(left, partners(now.rows), -1);
  const Numbers off = (one_way + conjugate(partners(one_way))) * operand_like(own, 0.5);
  const Value off_size = off.imag ? hypotenuse(off.real, off.imag) : abs(off.real);

  // An element that is no larger than the rounding of its inner product says nothing.
  const Value size = sqrt(maximum(inner_product(now.rows, now.rows, -1).real, kLeastSquare));
  const Value other_size = partners(size).real;
  const Value least_noise = form == Form::Gram ? size * other_size : sqrt(size * other_size);
  const Value most_noise = form == Form::Gram ? least_noise : size + other_size;
  const Value ahead = iota(own.graph(), {pairing.count, 1},
                           [&](const Index& i) { return pairing.partner(i[0]) - i[0]; });
  const Value rotates =
      now.is_unfinished & not_equal(ahead, 0) & greater(off_size, least_noise * kRounding);

  const Value gap = (partners(own).real - own) * 0.5;
  const Value reach = abs(gap) + hypotenuse(gap, off_size);
  const Value is_rising = where(equal(gap, 0), greater(ahead, 0), greater(gap, 0));
  const Numbers tangent = conjugate(off).each(
      [&](Value x) { return where(rotates, x / where(is_rising, -reach, reach), 0); });
  const Value cosine = stored(1 / sqrt(1 + squared_size(tangent)));
  const Numbers sine = (tangent * cosine).each(stored);
  const auto rotated = [&](const Numbers& x) { return x * cosine + partners(x) * sine; };
  return {rotated(now.rows), rotated(now.rotations),
          rotates & greater(off_size, most_noise * tolerance)};
}

Values values_of(const Rotated& x) {
  return joined(Values{x.is_unfinished}, x.rows.parts(), x.rotations.parts());
}

Rotated from_values(const Numbers& like, const Values& values, size_t first = 0) {
  return {like.with_parts(values, first + 1),
          like.with_parts(values, first + 1 + like.parts().size()), values[first]};
}

Rotated sweep(const Rotated& before, Form form, DType wanted) {
  Graph& graph = before.rows.graph();
  const Sym count = before.rows.rows();
  Rotated start = before;
  start.is_unfinished = full(graph, before.rows.batch_and({count, 1}), {DType::Bool, 0});
  const Values results = repeat(
      graph, count, values_of(start), [&](Body& body, const Sym& step, const Values& carried) {
        const Value terms = cast(dim_value(body.graph(), count), DType::F64);
        const Value tolerance =
            maximum((sqrt(terms) + 4) * (2 * kRounding), wanted == DType::F64 ? 0 : 0x1p-27);
        Rotated now = from_values(before.rows, carried);
        const Value was_far = std::exchange(now.is_unfinished, body.capture(before.is_unfinished));
        Rotated next = rotate_pairs(now, {count, step}, form, tolerance);
        next.is_unfinished = next.is_unfinished | was_far;
        return values_of(next);
      });
  Rotated after = from_values(before.rows, results);
  after.is_unfinished = reduce(after.is_unfinished, ScalarOp::Or, {-2}, true);
  return after;
}

}  // namespace

Rotated diagonalize(const Numbers& a, Form form, DType wanted) {
  Graph& graph = a.graph();
  const bool has_pairs = !provably_le(a.rows(), 1);
  const Rotated start{a, identity(a, a.rows(), a.rows()),
                      full(graph, a.batch_and({1, 1}), {DType::Bool, has_pairs})};
  if (!has_pairs) return start;
  const Values results = repeat_while(
      joined(Values{constant(graph, Scalar(DType::Bool, 1))}, values_of(start)),
      [&](Body& body, const Sym& number, const Values& carried) {
        const Rotated next = sweep(from_values(a, carried, 1), form, wanted);
        const Value goes_on = reduce(next.is_unfinished, ScalarOp::Or, sequence(0, a.real.rank())) &
                              less(dim_value(body.graph(), number), kMostSweeps);
        return joined(Values{goes_on}, values_of(next));
      });
  return from_values(a, results, 1);
}

}  // namespace ingot::matrix
