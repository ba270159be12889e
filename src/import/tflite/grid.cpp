#include "import/tflite/grid.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"

namespace ingot::tflite {
namespace {

std::pair<float, float> bounds_of(Activation activation) {
  switch (activation) {
    case Activation::None: return {-INFINITY, INFINITY};
    case Activation::Relu: return {0, INFINITY};
    case Activation::ReluMinus1To1: return {-1, 1};
    case Activation::Relu6: return {0, 6};
    default:
      fail("its fused activation, number {}, is not supported here", static_cast<int>(activation));
  }
}

/// A vector with an element for each of `items`, or a scalar if there is one.
template <typename T>
Value constant_of(Graph& graph, DType type, const std::vector<T>& items) {
  const Tensor tensor(type,
                      items.size() == 1 ? std::vector<int64_t>() : std::vector{std::ssize(items)});
  for (size_t i = 0; i < items.size(); ++i) set_element(tensor, i, {type, items[i]});
  return constant(graph, tensor);
}

/// The usual case, of factors below a half, takes a few instructions on a small core.
Value scale_down(Value sums, const std::vector<Multiplier>& multipliers, const Grid& grid) {
  Graph& graph = sums.graph();
  const Value doubled =
      constant_of(graph, DType::I32,
                  transformed(multipliers, [](Multiplier x) { return int64_t{2} * x.fraction; }));
  const Value shifts = constant_of(
      graph, DType::U8, transformed(multipliers, [](Multiplier x) { return -x.shift - 1; }));
  return map({sums, doubled, shifts}, [&](const Exprs& e) {
    Expr scaled = e[0] + mul_high(e[0], e[1]);
    // Ties go away from zero, unless all below zero is cut off anyway.
    if (grid.low < grid.zero_point) scaled = scaled + (scaled >> 31);
    const Expr stored =
        ((scaled >> (cast(e[2], DType::I32) & 31)) + (2 * grid.zero_point + 1)) >> 1;
    return cast(minimum(maximum(stored, grid.low), grid.high), grid.dtype);
  });
}

/// The 513 entries between which a function of int16 is interpolated. Each is moved by half the
/// error in the middle of its segment.
std::vector<int32_t> segment_ends(const Grid& from, const Grid& to,
                                  const std::function<float(float)>& function) {
  constexpr int kSegments = 512;
  const float first = from.scale * static_cast<float>(INT16_MIN - from.zero_point);
  const float last = from.scale * static_cast<float>(INT16_MAX - from.zero_point);
  const float width = (last - first) / kSegments;
  const float steps_in_one = 65536 / (to.scale * static_cast<float>(INT16_MAX - to.zero_point) -
                                      to.scale * static_cast<float>(INT16_MIN - to.zero_point));
  const auto steps_at = [&](float x) { return function(x) * steps_in_one; };
  return transformed(sequence(0, kSegments + 1), [&](int i) {
    const auto end = [&](int k) { return first + static_cast<float>(k) * width; };
    float entry = std::round(steps_at(i == kSegments ? last : end(i)));
    if (i < kSegments)
      entry -= std::round((std::round((steps_at(end(i + 1)) + entry) / 2) -
                           std::round(steps_at(end(i) + width / 2))) /
                          2);
    return static_cast<int32_t>(Scalar(DType::I16, entry).to_int());
  });
}

Value position_of_byte(Value bytes) {
  return map(bytes, [](Expr x) { return bitcast(x, DType::U8); });
}

}  // namespace

Value activate(Value x, Activation activation) {
  if (activation == Activation::Tanh) return tanh(x);
  const auto [least, most] = bounds_of(activation);
  return map(x, [&](Expr e) {
    if (least > -INFINITY) e = maximum(e, least);
    return most < INFINITY ? minimum(e, most) : e;
  });
}

Grid::Grid(DType dtype, float scale, int32_t zero_point)
    : dtype(dtype),
      scale(scale),
      zero_point(zero_point),
      low(Scalar::lowest(dtype).to_int()),
      high(Scalar::highest(dtype).to_int()) {}

Grid Grid::between(float least, float most) const {
  const auto nearest = [&](float real) -> int32_t {
    return std::clamp<double>(zero_point + static_cast<double>(std::round(real / scale)), low,
                              high);
  };
  Grid narrower = *this;
  narrower.low = nearest(least);
  narrower.high = nearest(most);
  return narrower;
}

Grid Grid::within(Activation activation) const {
  const auto [least, most] = bounds_of(activation);
  return between(least, most);
}

Expr Grid::steps(Expr stored) const {
  const Expr wide = cast(stored, DType::I32);
  return zero_point == 0 ? wide : wide - zero_point;
}

Expr Grid::store(Expr steps) const {
  return cast(minimum(maximum(zero_point == 0 ? steps : steps + zero_point, low), high), dtype);
}

Expr Grid::quantize(Expr real) const {
  // With the float just below a half, the sum can't be rounded up to the next integer by mistake.
  const float half = std::nextafter(0.5F, 0.0F);
  const Expr exact = real / scale;
  const Expr nearest = cast(where(less(exact, 0), exact - half, exact + half), DType::I32);
  return cast(
      minimum(maximum(nearest, int64_t{low} - zero_point), int64_t{high} - zero_point) + zero_point,
      dtype);
}

Value requantize(Value sums, std::vector<Multiplier> multipliers, const Grid& grid) {
  // With a fraction of 0, as with this, every sum gives 0.
  std::ranges::replace(multipliers, Multiplier{0, 0}, Multiplier{1 << 30, -31});
  if (std::ranges::count(multipliers, multipliers[0]) == multipliers.size()) multipliers.resize(1);
  const auto is_small = [](Multiplier x) { return x.fraction > 0 && x.shift < 0; };
  if (sums.dtype() == DType::I32 && size_of(grid.dtype) <= 2 &&
      std::ranges::all_of(multipliers, is_small))
    return scale_down(sums, multipliers, grid);
  if (sums.dtype() == DType::I32 && multipliers.size() == 1)
    return map(sums, [&](Expr x) { return grid.store(rescale(x, multipliers[0])); });

  Graph& graph = sums.graph();
  return map(
      {sums,
       constant_of(graph, DType::I32, transformed(multipliers, std::mem_fn(&Multiplier::fraction))),
       constant_of(graph, DType::I8, transformed(multipliers, std::mem_fn(&Multiplier::shift)))},
      [&](const Exprs& e) { return grid.store(rescale(e[0], e[1], cast(e[2], DType::I32))); });
}

Value requantize_once(Value sums, double factor, const Grid& grid) {
  // Whatever lies more steps than this from zero saturates, so the products fit an int64.
  const double reach = std::ldexp(1, bit_width(grid.dtype));
  const int point = 61 - bit_width(grid.dtype);
  const auto fixed = static_cast<int64_t>(std::ceil(std::ldexp(std::min(factor, reach), point)));
  const auto largest = static_cast<int64_t>(std::min(std::ceil(reach / factor), 0x1p31));
  return map(sums, [&](Expr x) {
    const Expr scaled = minimum(abs(cast(x, DType::I64)), largest) * fixed;
    const Expr steps = cast((scaled + (int64_t{1} << (point - 1))) >> point, DType::I32);
    return grid.store(where(less(x, 0), -steps, steps));
  });
}

Value tabulate(Value bytes, const std::function<Expr(Expr)>& function) {
  const Value each = constant_of(bytes.graph(), bytes.dtype(), sequence(0, 256));
  return take(folded(map(each, function)), position_of_byte(bytes), 0);
}

Value tabulate(Value x, const Grid& from, const Grid& to,
               const std::function<float(float)>& function) {
  if (from.dtype != DType::I16) {
    const std::vector<int32_t> table = transformed(sequence(0, 256), [&](int bits) -> int32_t {
      const auto steps = static_cast<float>(Scalar(from.dtype, bits).to_int() - from.zero_point);
      const float stored = std::round(function(from.scale * steps) * (1 / to.scale)) +
                           static_cast<float>(to.zero_point);
      return Scalar(to.dtype, stored).to_int();
    });
    return take(constant_of(x.graph(), to.dtype, table), position_of_byte(x), 0);
  }
  const Value ends = constant_of(x.graph(), DType::I16, segment_ends(from, to, function));
  const Value segment = map(x, [](Expr e) { return (bitcast(e, DType::U16) ^ 0x8000) >> 7; });
  return map({x, take(ends, segment, 0), take(ends, segment + 1, 0)}, [](const Exprs& e) {
    const Expr rise = cast(e[2] - e[1], DType::I32) * (cast(e[0], DType::I32) & 127);
    return e[1] + cast((rise + 64) >> 7, DType::I16);
  });
}

}  // namespace ingot::tflite
