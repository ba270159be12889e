// Reductions, scans and sorts.
#include <bit>

#include "graph/not_static.hpp"
#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

/// An axis may be named twice.
Axes reduced_axes(const Op& op) {
  Axes axes = transformed(op.integers(1),
                          [&](int64_t axis) { return normalize_axis(axis, op.input(0).rank()); });
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return axes;
}

template <ScalarOp kOp>
Value reduce_op(Op& op) {
  return reduce(op.input(0), kOp, reduced_axes(op), op.option<bool>(0));
}

Value mean_or_sum(Op& op, bool is_mean) {
  const Value x = op.input(0);
  const Axes axes = reduced_axes(op);
  if (!op.is_quantized()) return (is_mean ? mean : sum)(x, axes, op.option<bool>(0));

  const std::optional<int64_t> count = product(picked(x.shape(), axes)).constant();
  if (!count) throw NotStatic(fmt::format("the reduced sizes must be fixed; {}", kFixSizesAdvice));
  const Grid from = op.grid(0);
  const Grid to = op.output_grid();
  Multiplier multiplier = Multiplier::between(from.scale, to.scale);
  if (is_mean && *count > 0) {
    const int bits = std::min(
        {static_cast<int>(std::bit_width<uint64_t>(*count)) - 1, 32, 31 + multiplier.shift});
    multiplier = {static_cast<int32_t>((int64_t{multiplier.fraction} << bits) / *count),
                  multiplier.shift - bits};
  }
  return map(sum(cast(x, DType::I32), axes, op.option<bool>(0)), [&](Expr total) {
    return to.store(rescale(total - from.zero_point * *count, multiplier));
  });
}

template <ScalarOp kOp>
Value arg_extreme_op(Op& op) {
  return cast(arg_extreme(op.input(0), kOp, op.integer(1), false), op.declared_output().dtype());
}

Value cumsum_op(Op& op) {
  Value x = op.input(0);
  const int axis = normalize_axis(op.integer(1), x.rank());
  const Sym size = x.dim(axis);
  const auto in_order = [&](Value y) {
    return op.option<bool>(1) ? slice(y, axis, size - 1, size, -1) : y;
  };
  x = in_order(x);
  if (op.option<bool>(0)) {
    x = view(
        x, x.shape(),
        [&](Index i) {
          i[axis] += -1;
          return i;
        },
        Scalar(x.dtype(), 0));
  }
  return in_order(cumulative(x, ScalarOp::Add, axis));
}

Values top_k_op(Op& op) {
  const Value x = op.input(0);
  const int64_t count = op.integer(1);
  if (count < 0) fail("k is {}, and must not be negative", count);
  op.graph().require_le(count, x.dim(-1), "k is more than the last size");
  const Value order = argsort(x, -1, count, true);
  const Value largest = gather(x, order.shape(), [&](const Index& i) {
    std::vector<GatherIndex> source(i.begin(), i.end());
    source.back() = order;
    return source;
  });
  return {largest, cast(order, op.declared_output(1).dtype())};
}

}  // namespace

Family reduce_operators() {
  using enum ScalarOp;
  return {
      {"ARG_MAX", arg_extreme_op<Max>, Quantized::Moved},
      {"ARG_MIN", arg_extreme_op<Min>, Quantized::Moved},
      {"CUMSUM", cumsum_op},
      {"MEAN", [](Op& op) { return mean_or_sum(op, true); }, Quantized::Computed},
      {"REDUCE_ALL", reduce_op<And>},
      {"REDUCE_ANY", reduce_op<Or>},
      {"REDUCE_MAX", reduce_op<Max>, Quantized::Moved},
      {"REDUCE_MIN", reduce_op<Min>, Quantized::Moved},
      {"REDUCE_PROD", reduce_op<Mul>},
      {"SUM", [](Op& op) { return mean_or_sum(op, false); }, Quantized::Computed},
      {"TOPK_V2", top_k_op, Quantized::Moved},
  };
}

}  // namespace ingot::tflite
