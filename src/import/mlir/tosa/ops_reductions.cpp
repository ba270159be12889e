// Reductions along an axis, and over windows.
#include "import/mlir/standard/scalars.hpp"
#include "import/mlir/tosa/common.hpp"

namespace ingot::mlir::tosa {
namespace {

/// What leaves the extreme of floats or integers as it is.
Scalar neutral(ScalarOp which, DType type, bool ignores_nan) {
  return ignores_nan ? Scalar(type, NAN) : identity_of(which, type);
}

Value reduce_to_extreme(Value x, ScalarOp which, const Axes& axes, bool ignores_nan) {
  if (!ignores_nan) return reduce(x, which, axes);
  return reduce({x}, axes, {neutral(which, x.dtype(), true)}, [&](const Exprs& a, const Exprs& b) {
    return Exprs{extreme(which, a[0], b[0], true)};
  })[0];
}

template <ScalarOp kOp>
Item reduce_op(Op& op) {
  const Value x = operands(op, 1)[0];
  const int axis = op.axis("axis", x.rank());
  if (kOp != ScalarOp::Min && kOp != ScalarOp::Max) return reduce(x, kOp, {axis}, true);
  const Value y = reduce_to_extreme(widen(x), kOp, {axis}, ignores_nan(op, x));
  return unsqueeze(cast(y, x.dtype()), {axis});
}

Item argmax_op(Op& op) {
  Value x = widen(operands(op, 1)[0]);
  const int axis = op.axis("axis", x.rank());
  if (ignores_nan(op, x)) {
    const Value largest = unsqueeze(reduce_to_extreme(x, ScalarOp::Max, {axis}, true), {axis});
    x = cast(equal(x, largest), DType::I32);
  }
  return convert(arg_extreme(x, ScalarOp::Max, axis, false), op.result_type().element);
}

Window pooling_window(const Op& op) {
  Window window = window_of(op, to_shape(op.positive("kernel", 2, std::nullopt)), false);
  for (const WindowAxis& axis : window)
    op.graph().require_le(max(axis.pad_before, axis.pad_after), axis.size - 1,
                          "'pad' must be less than 'kernel'");
  return window;
}

Item max_pool_op(Op& op) {
  operands(op, 1);
  const Value x = move_axis(widen(of_rank(op, 0, 4)), 3, 1);
  const bool ignores = ignores_nan(op, x);
  const Value all = windows(x, pooling_window(op), neutral(ScalarOp::Max, x.dtype(), ignores));
  return cast(move_axis(reduce_to_extreme(all, ScalarOp::Max, {4, 5}, ignores), 1, 3),
              op.real(0).dtype());
}

/// For each of the [rows, columns, 1] windows, how many of its elements are no padding.
Value counts_inside(Value image, const Window& window, const Shape& positions) {
  return folded(iota(image.graph(), {positions[0], positions[1], 1}, [&](const Index& i) {
    Sym count = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const Sym start = i[axis] * window[axis].stride - window[axis].pad_before;
      count = count * (min(start + window[axis].size, image.dim(1 + axis)) - max(start, 0));
    }
    return max(count, 1);
  }));
}

Item average_pool_op(Op& op) {
  operands(op, 3);
  op.find("acc_type");
  const Value x = of_rank(op, 0, 4);
  const DType type = x.dtype();
  const Value input_zero = zero_point(op, 1, type);
  const Value output_zero = zero_point(op, 2, type);
  if (!is_float(type) && size_of(type) > 2) fail("it takes floats, i8 or i16");
  const Value wide = is_float(type) ? widen(x) : cast(x, DType::I32) - cast(input_zero, DType::I32);
  const Window window = pooling_window(op);
  const Value sums =
      move_axis(sum(windows(move_axis(wide, 3, 1), window, {wide.dtype(), 0}), {4, 5}), 1, 3);
  const Value counts = counts_inside(x, window, part(sums.shape(), 1, 3));
  if (is_float(type)) return cast(sums / cast(counts, sums.dtype()), type);

  // This is the specification's reciprocal_scale.
  const Value bits = 64 - result_of(op, "stablehlo.count_leading_zeros", {counts - 1}).real;
  const Value means = apply_scale(sums, (((1 << 30) + 1) << bits) / counts, bits + 30, false);
  return map(means + cast(output_zero, DType::I32), [&](Expr e) { return saturated(e, type); });
}

}  // namespace

Family reduction_operators() {
  using enum ScalarOp;
  return {
      {"tosa.argmax", argmax_op},          {"tosa.avg_pool2d", average_pool_op},
      {"tosa.max_pool2d", max_pool_op},    {"tosa.reduce_all", reduce_op<And>},
      {"tosa.reduce_any", reduce_op<Or>},  {"tosa.reduce_max", reduce_op<Max>},
      {"tosa.reduce_min", reduce_op<Min>}, {"tosa.reduce_product", reduce_op<Mul>},
      {"tosa.reduce_sum", reduce_op<Add>},
  };
}

}  // namespace ingot::mlir::tosa
