// Operators that choose elements by their values.
#include "graph/control.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/suppression.hpp"

namespace ingot::onnx {
namespace {

Values top_k_op(Op& op) {
  const Value x = op.input(0);
  const int axis = op.axis(x.rank(), -1);
  const Sym k = op.opset() < 10 ? op.positive("k")
                                : bind_dim(with_shape(op.index_input(1), {1}, "'K'"), "'K'");
  if (op.opset() >= 11) op.ignore({"sorted"});
  const Value indices = argsort(x, axis, k, op.opset() < 11 || op.flag("largest", true));
  return {take_along(x, indices, axis), indices};
}

Value non_zero_op(Op& op) {
  const Value x = op.input(0);
  Value rest = unsqueeze(true_positions(cast(x, DType::Bool)), {0});
  if (x.rank() == 0) return slice(rest, 0, 0, 0);
  Values coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value size = dim_value(op.graph(), max(x.dim(axis), 1));
    const Value outer = rest / size;
    coordinates[axis] = std::exchange(rest, outer) - outer * size;
  }
  coordinates[0] = rest;
  return concat(coordinates, 0);
}

/// The first input and the axis to work along. With no axis, the input is flattened.
std::pair<Value, int> input_along_axis(Op& op) {
  const Value x = op.input(0);
  if (op.has("axis")) return {x, op.axis(x.rank())};
  return {reshape(x, {product(x.shape())}), 0};
}

Value compress_op(Op& op) {
  const auto [x, axis] = input_along_axis(op);
  const Value condition = op.input(1);
  if (condition.dtype() != DType::Bool || condition.rank() != 1) {
    fail("the condition must be a vector of bools, but is {}", condition.type());
  }
  return take(x, true_positions(condition), axis);
}

/// The positions of a matrix's rows in dictionary order: a stable sort by each column, last first.
Value dictionary_order(Value rows) {
  const Sym& count = rows.dim(0);
  const Sym& width = rows.dim(1);
  if (width == 1) return argsort(at(rows, 1, 0), 0, count, false);
  const auto refine = [&](Body& body, const Sym& done, const Values& order) {
    const Value column = take(at(body.capture(rows), 1, width - 1 - done), order[0], 0);
    return Values{take(order[0], argsort(column, 0, count, false), 0)};
  };
  return repeat(rows.graph(), width, {iota(rows.graph(), {count}, 0)}, refine)[0];
}

/// For each row of a matrix, whether it is the first or differs from the one before.
Value starts_run(Value rows) {
  const Value previous =
      view(rows, rows.shape(), [](const Index& i) { return Index{max(i[0] - 1, 0), i[1]}; });
  const Value differs = map({rows, previous}, [](const Exprs& x) {
    return not_equal(x[0], x[1]) & ~(is_nan(x[0]) & is_nan(x[1]));
  });
  return reduce(differs, ScalarOp::Or, {1}) | equal(iota(rows.graph(), {rows.dim(0)}, 0), 0);
}

/// out[permutation[i]] = values[i].
Value permuted_back(Value values, Value permutation) {
  return scatter(full(values.graph(), values.shape(), Scalar(values.dtype(), 0)), values,
                 [&](const Index&) { return std::vector<GatherIndex>{permutation}; });
}

Values unique_op(Op& op) {
  const auto [x, axis] = input_along_axis(op);
  const Value items = move_axis(x, axis, 0);
  const Value rows = reshape(items, {items.dim(0), product(part(items.shape(), 1))});
  const Value order = dictionary_order(rows);
  const Value is_start = starts_run(take(rows, order, 0));
  const Value starts = true_positions(is_start);
  const Sym& found = starts.dim(0);
  const Value bounds = concat({starts, shape_value(op.graph(), {rows.dim(0)})}, 0);

  Value firsts = take(order, starts, 0);
  Value counts = slice(bounds, 0, 1, found) - starts;
  Value runs = cumulative(cast(is_start, DType::I64), ScalarOp::Add, 0) - 1;
  if (!op.flag("sorted", true)) {
    const Value by_arrival = argsort(firsts, 0, found, false);
    firsts = take(firsts, by_arrival, 0);
    counts = take(counts, by_arrival, 0);
    runs = take(permuted_back(iota(op.graph(), {found}, 0), by_arrival), runs, 0);
  }
  return {take(x, firsts, axis), firsts, permuted_back(runs, order), counts};
}

/// Gaussian elimination with partial pivoting. A product of pivots may leave the range of float32
/// on the way, so it is done in float64.
Value det_op(Op& op) {
  const Value x = op.float_input(0);
  if (x.rank() < 2) fail("the input must have at least 2 axes, but is {}", x.type());
  const Shape batch = part(x.shape(), 0, x.rank() - 2);
  const Sym& size = x.dim(-2);
  const Value matrices = with_shape(x, joined(batch, Shape{size, size}), "the input");
  // The matrices are [outer, rows, columns, inner]. Many lie side by side in the lanes of vectors.
  constexpr int64_t kSideBySide = 16;
  const Sym count = product(batch);
  const Sym inner = estimate(count) >= kSideBySide && estimate(size) <= 64 ? kSideBySide : 1;
  const Sym outer = ceil_div(count, inner);
  const Value laid_out = view(
      reshape(matrices, {count, size, size}), {outer, size, size, inner},
      [&](const Index& i) { return Index{i[0] * inner + i[3], i[1], i[2]}; }, Scalar(x.dtype(), 0));

  // Each step leaves a matrix without the first row and column.
  const auto eliminate = [&](Body& body, const Sym&, const Values& carried) {
    const Value a = carried[0];
    const Sym rest = max(a.dim(1) - 1, 0);
    const Value chosen = arg_extreme(abs(slice(a, 2, 0, 1)), ScalarOp::Max, 1, false, true);
    const Value pivot_row = take_along(a, broadcast_to(chosen, {outer, 1, a.dim(2), inner}), 1);
    const Value pivot = slice(pivot_row, 2, 0, 1);
    const Value is_chosen = equal(iota(body.graph(), {rest, 1, 1}, 0) + 1, chosen);
    const auto swapped = [&](Value y) {
      return where(is_chosen, slice(y, 1, 0, 1), slice(y, 1, 1, rest));
    };
    const Value factors = where(equal(pivot, 0), 0, swapped(slice(a, 2, 0, 1)) / pivot);
    return Values{swapped(slice(a, 2, 1, rest)) - factors * slice(pivot_row, 2, 1, rest),
                  carried[1] * squeeze(where(equal(chosen, 0), pivot, -pivot), {1, 2})};
  };
  const Values initial{cast(laid_out, DType::F64),
                       full(op.graph(), {outer, inner}, Scalar(DType::F64, 1))};
  const Value all = reshape(repeat(op.graph(), size, initial, eliminate)[1], {outer * inner});
  return cast(reshape(slice(all, 0, 0, count), batch), x.dtype());
}

}  // namespace

Family selection_operators() {
  return {
      {"Compress", compress_op},
      {"Det", det_op},
      {"NonMaxSuppression", non_max_suppression_op,
       "A score that equals `score_threshold` is removed. Of equal scores, the first goes first."},
      {"NonZero", non_zero_op},
      {"TopK", top_k_op, "The result is always sorted. NaN counts as the largest value."},
      {"Unique", unique_op, "All NaNs count as one value, the largest."},
  };
}

}  // namespace ingot::onnx
