// The Reduce family, and the operators that look along one axis.
#include <cmath>

#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

/// Each of these keeps the reduced axes, with size 1.
using Reducer = Value (*)(Value x, const Axes& axes);

/// `kAxesInputSince` is the opset in which the axes stopped being an attribute.
template <Reducer kReduce, int kAxesInputSince = 18>
Value reduction(Op& op) {
  const Value x = op.input(0);
  Axes axes = op.optional_axes(x.rank(), kAxesInputSince, 1).value_or(Axes());
  if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = sequence(0, x.rank());
  const Value result = cast(kReduce(x, axes), x.dtype());
  return op.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <ScalarOp kOnNumbers, ScalarOp kOnBools = kOnNumbers>
Value fold(Value x, const Axes& axes) {
  return reduce(x, x.dtype() == DType::Bool ? kOnBools : kOnNumbers, axes, true);
}

Value average(Value x, const Axes& axes) { return mean(x, axes, true); }
Value l1_norm(Value x, const Axes& axes) { return sum(abs(x), axes, true); }
Value log_sum(Value x, const Axes& axes) { return log(sum(widened(x), axes, true)); }

Value sum_of_squares(Value x, const Axes& axes) {
  const Value wide = is_float(x.dtype()) ? widened(x) : x;
  return sum(wide * wide, axes, true);
}

Value l2_norm(Value x, const Axes& axes) { return sqrt(sum_of_squares(widened(x), axes)); }

Value log_sum_exp(Value x, const Axes& axes) {
  const Value wide = widened(x);
  // Subtracting the largest element prevents overflow, but an infinite one would give NaN.
  const Value shift = map(reduce(wide, ScalarOp::Max, axes, true),
                          [](Expr peak) { return where(less(abs(peak), HUGE_VAL), peak, 0); });
  return log(sum(exp(wide - shift), axes, true)) + shift;
}

template <ScalarOp kExtreme>
Value arg_extreme_op(Op& op) {
  const Value x = op.input(0);
  const int axis = op.axis(x.rank(), 0);
  op.graph().require_le(1, x.dim(axis), "an empty axis has no largest or smallest element");
  return arg_extreme(x, kExtreme, axis, op.flag("select_last_index"), op.flag("keepdims", true));
}

Value hardmax(Value x, int axis) {
  const Value winner = arg_extreme(x, ScalarOp::Max, axis, false, true);
  return cast(equal(iota(x.graph(), x.shape(), axis), winner), x.dtype());
}

/// Before opset 13, Softmax and its kin treat all axes from `axis` on as one.
template <Value (*kFunction)(Value, int)>
Value along_axis(Op& op) {
  const Value x = op.float_input(0);
  if (op.opset() >= 13) return kFunction(x, op.axis(x.rank(), -1));
  const int axis = op.axis(x.rank(), x.rank() == 1 ? 0 : 1);
  const Shape rows = joined(part(x.shape(), 0, axis), Shape{product(part(x.shape(), axis))});
  return reshape(kFunction(reshape(x, rows), axis), x.shape());
}

}  // namespace

Family reduce_operators() {
  using enum ScalarOp;
  return {
      {"ArgMax", arg_extreme_op<Max>},          {"ArgMin", arg_extreme_op<Min>},
      {"Hardmax", along_axis<hardmax>},         {"LogSoftmax", along_axis<log_softmax>},
      {"ReduceL1", reduction<l1_norm>},         {"ReduceL2", reduction<l2_norm>},
      {"ReduceLogSum", reduction<log_sum>},     {"ReduceLogSumExp", reduction<log_sum_exp>},
      {"ReduceMax", reduction<fold<Max, Or>>},  {"ReduceMean", reduction<average>},
      {"ReduceMin", reduction<fold<Min, And>>}, {"ReduceProd", reduction<fold<Mul>>},
      {"ReduceSum", reduction<fold<Add>, 13>},  {"ReduceSumSquare", reduction<sum_of_squares>},
      {"Softmax", along_axis<softmax>},
  };
}

}  // namespace ingot::onnx
