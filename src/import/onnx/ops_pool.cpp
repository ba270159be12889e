#include "import/onnx/operators.hpp"
#include "import/onnx/window.hpp"

namespace ingot::onnx {
namespace {

struct Pool {
  /// With the padding that the model asks for.
  Window declared;
  /// With further padding at the end, for a last window that `ceil_mode` lets hang over.
  Window window;

  Pool(Op& op, Value x) {
    if (!op.has("kernel_shape")) fail("the attribute 'kernel_shape' is missing");
    const Shape kernel = to_shape(spatial_attribute(op, "kernel_shape", x.rank() - 2, 1));
    declared = window = sliding_window(op, x, kernel);
    if (op.flag("ceil_mode") && auto_pad(op) == AutoPad::NotSet) {
      for (int i = 2; WindowAxis& axis : window) round_up(axis, x.dim(i++));
    }
  }

  Value reduce(Value x, ScalarOp op, Scalar fill) const {
    return ingot::reduce(windows(x, window, fill), op, window_axes());
  }
  Value sum(Value x) const { return reduce(x, ScalarOp::Add, Scalar(x.dtype(), 0)); }
  Axes window_axes() const { return sequence(-static_cast<int>(window.size()), 0); }

 private:
  static void round_up(WindowAxis& axis, const Sym& size) {
    const Sym end = axis.pad_before + size;
    // No window may start in the padding at the end.
    const Sym last_start =
        min(ceil_div(end + axis.pad_after - axis.span(), axis.stride), (end - 1) / axis.stride) *
        axis.stride;
    axis.pad_after = max(last_start + axis.span() - end, 0);
  }
};

/// The position in all of `x` of each window's first largest element.
Value peak_positions(const Pool& pool, Value x, Value peaks, bool column_major) {
  const Scalar nowhere = Scalar::highest(DType::I64);
  const Value all =
      iota(x.graph(), x.shape(), [&](const Index& i) { return linearize(i, x.shape()); });
  const Value elements = windows(x, pool.window, Scalar::lowest(x.dtype()));
  const Value candidates = map(
      {elements, with_trailing_axes(peaks, elements.rank()), windows(all, pool.window, nowhere)},
      [&](const Exprs& e) {
        return where(equal(e[0], e[1]) | is_nan(e[0]), e[2], e[2].literal(nowhere));
      });
  const Value positions = reduce(candidates, ScalarOp::Min, pool.window_axes());
  // A window may lie wholly in the padding.
  const Value found = not_equal(positions, positions.literal(nowhere));
  if (!column_major) return where(found, positions, -1);

  Axes order = sequence(0, x.rank());
  std::reverse(order.begin() + 2, order.end());
  const Value renumbered = iota(x.graph(), x.shape(), [&](const Index& i) {
    return linearize(picked(i, order), picked(x.shape(), order));
  });
  return where(found,
               take(reshape(renumbered, {product(x.shape())}), where(found, positions, 0), 0), -1);
}

Values max_pool_op(Op& op) {
  const Value x = op.image_input(0);
  const Pool pool(op, x);
  const Value peaks = pool.reduce(x, ScalarOp::Max, Scalar::lowest(x.dtype()));
  const bool column_major = op.flag("storage_order");
  if (!op.wants_output(1)) return {peaks};
  return {peaks, peak_positions(pool, x, peaks, column_major)};
}

/// How many elements of each window count towards its average.
Value element_counts(Pool pool, Value x, bool count_padding) {
  Shape counted{1, 1};
  bool all_count = true;
  Sym window_size = 1;
  for (int i = 0; WindowAxis& axis : pool.window) {
    counted.push_back(x.dim(2 + i));
    if (count_padding) {
      const Sym& after = pool.declared[i].pad_after;
      counted.back() += std::exchange(axis.pad_before, 0) + min(after, axis.pad_after);
      axis.pad_after = max(axis.pad_after - after, 0);
    }
    all_count = all_count && axis.pad_before == 0 && axis.pad_after == 0;
    window_size *= axis.size;
    ++i;
  }
  if (all_count) return cast(dim_value(x.graph(), window_size), x.dtype());
  return pool.sum(full(x.graph(), counted, Scalar(x.dtype(), 1)));
}

/// The first input, as an image of float32 or wider.
Value wide_image(Op& op) {
  op.float_input(0);
  return widened(op.image_input(0));
}

Value average_pool_op(Op& op) {
  const Value x = wide_image(op);
  const Pool pool(op, x);
  const Value y = pool.sum(x) / element_counts(pool, x, op.flag("count_include_pad"));
  return cast(y, op.input(0).dtype());
}

/// The p-norm of the first input over whatever `add_up` sums.
Value lp_norm(Op& op, const std::function<Value(Value)>& add_up) {
  const double p = op.opset() < 2 ? op.real("p", 2) : static_cast<double>(op.positive("p", 2));
  const Value total =
      add_up(map(wide_image(op), [&](Expr x) { return p == 2 ? x * x : pow(abs(x), p); }));
  return cast(p == 2 ? sqrt(total) : pow(total, 1 / p), op.input(0).dtype());
}

Value lp_pool_op(Op& op) {
  return lp_norm(op, [&](Value x) { return Pool(op, x).sum(x); });
}

Axes spatial_axes(Value x) { return sequence(2, x.rank()); }

Value global_average_pool_op(Op& op) {
  const Value x = op.image_input(0, 0);
  return mean(x, spatial_axes(x), true);
}

Value global_max_pool_op(Op& op) {
  const Value x = op.image_input(0, 0);
  return reduce(x, ScalarOp::Max, spatial_axes(x), true);
}

Value global_lp_pool_op(Op& op) {
  return lp_norm(op, [](Value x) { return sum(x, spatial_axes(x), true); });
}

}  // namespace

Family pool_operators() {
  return {
      {"AveragePool", average_pool_op},
      {"GlobalAveragePool", global_average_pool_op},
      {"GlobalLpPool", global_lp_pool_op},
      {"GlobalMaxPool", global_max_pool_op},
      {"LpPool", lp_pool_op},
      {"MaxPool", max_pool_op},
  };
}

}  // namespace ingot::onnx
