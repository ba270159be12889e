#include "ops/matrix/numbers.hpp"

#include "base/vectors.hpp"

namespace ingot::matrix {
namespace {

Numbers part_by_part(const Numbers& a, const Numbers& b,
                     const std::function<Value(Value, Value)>& combine) {
  const Value real = combine(a.real, b.real);
  if (!a.imag && !b.imag) return real;
  const auto imag = [](const Numbers& x) { return x.imag ? x.imag : operand_like(x.real, 0); };
  return {real, broadcast_to(combine(imag(a), imag(b)), real.shape())};
}

}  // namespace

Shape Numbers::batch_and(const Shape& sizes) const {
  return joined(part(real.shape(), 0, real.rank() - 2), sizes);
}

Numbers Numbers::each(const std::function<Value(Value)>& change) const {
  return {change(real), imag ? change(imag) : Value()};
}

Numbers Numbers::with_parts(const Values& values, size_t first) const {
  return {values[first], imag ? values[first + 1] : Value()};
}

Numbers operator+(const Numbers& a, const Numbers& b) {
  return part_by_part(a, b, [](Value x, Value y) { return x + y; });
}

Numbers operator-(const Numbers& a, const Numbers& b) {
  return part_by_part(a, b, [](Value x, Value y) { return x - y; });
}

Numbers operator*(const Numbers& a, const Numbers& b) {
  const Numbers by_real = a.each([&](Value x) { return x * b.real; });
  if (!b.imag) return by_real;
  if (!a.imag) return {by_real.real, a.real * b.imag};
  return {by_real.real - a.imag * b.imag, by_real.imag + a.real * b.imag};
}

Numbers operator/(const Numbers& a, const Numbers& b) {
  if (!b.imag) return a.each([&](Value x) { return x / b.real; });
  const Value scale = maximum(abs(b.real), abs(b.imag));
  const Numbers near_one = b / scale;
  return (a / scale) * conjugate(near_one) / squared_size(near_one);
}

Numbers choose(Value condition, const Numbers& a, const Numbers& b) {
  return part_by_part(a, b, [&](Value x, Value y) { return where(condition, x, y); });
}

Numbers conjugate(const Numbers& x) { return x.imag ? Numbers(x.real, -x.imag) : x; }

Numbers converted(const Numbers& x, DType part_type) {
  return x.each([&](Value y) { return cast(y, part_type); });
}

Numbers captured(Body& body, const Numbers& x) { return x.with_parts(body.capture(x.parts())); }

Value rough_size(const Numbers& x) { return x.imag ? abs(x.real) + abs(x.imag) : abs(x.real); }

Value squared_size(const Numbers& x) {
  return x.imag ? x.real * x.real + x.imag * x.imag : x.real * x.real;
}

Value scale_of(const Numbers& x, const Axes& axes) {
  const Value sizes = x.imag ? maximum(abs(x.real), abs(x.imag)) : abs(x.real);
  return map(reduce(sizes, ScalarOp::Max, axes, true), [](Expr largest) {
    const bool is_double = largest.dtype() == DType::F64;
    const Expr bits = bitcast(largest, is_double ? DType::I64 : DType::I32);
    const int fraction_bits = is_double ? 52 : 23;
    const Expr exponent = maximum(bits >> fraction_bits & (is_double ? 0x7ff : 0xff), 1);
    return bitcast(exponent << fraction_bits, largest.dtype());
  });
}

Value length(const Numbers& x, int axis) {
  const Value scale = scale_of(x, {axis});
  return sqrt(sum(squared_size(x / scale), {axis}, true)) * scale;
}

Numbers inner_product(const Numbers& a, const Numbers& b, int axis) {
  return (conjugate(a) * b).each([&](Value x) { return sum(x, {axis}, true); });
}

Numbers transposed(const Numbers& x) {
  return x.each([](Value y) { return move_axis(y, -1, -2); });
}

Numbers line(const Numbers& x, int axis, const Sym& position) {
  return x.each([&](Value y) { return slice(y, axis, position, 1); });
}

Numbers lines(const Numbers& x, int axis, Value positions) {
  axis = normalize_axis(axis, x.real.rank());
  Shape shape = x.real.shape();
  shape[axis] = positions.dim(axis);
  return x.each([&](Value y) {
    return gather(y, shape, [&](const Index& i) {
      std::vector<GatherIndex> source(i.begin(), i.end());
      source[axis] = positions;
      return source;
    });
  });
}

Numbers exchanged(const Numbers& x, int axis, const Sym& position, Value other) {
  return choose(equal(offsets(x, axis, position), 0), lines(x, axis, other).each(stored),
                choose(equal(offsets(x, axis), other), line(x, axis, position), x));
}

Numbers diagonal(const Numbers& x) {
  return x.each([&](Value y) {
    return view(y, x.batch_and({1, min(x.rows(), x.columns())}), [](Index i) {
      i[i.size() - 2] = i.back();
      return i;
    });
  });
}

Numbers identity(const Numbers& like, const Sym& rows, const Sym& columns) {
  const Shape shape = like.batch_and({rows, columns});
  const DType type = like.real.dtype();
  const Value off_diagonal =
      iota(like.graph(), shape, [](const Index& i) { return i.back() - i[i.size() - 2]; });
  return {cast(equal(off_diagonal, 0), type),
          like.imag ? full(like.graph(), shape, {type, 0}) : Value()};
}

Value offsets(const Numbers& x, int axis, const Sym& origin) {
  const Shape shape = axis == -2 ? Shape{x.rows(), 1} : Shape{1, x.columns()};
  return iota(x.graph(), shape, [&](const Index& i) { return i[axis + 2] - origin; });
}

}  // namespace ingot::matrix
