// Layers with a state that lasts from call to call.
#include "import/tflite/lstm.hpp"
#include "import/tflite/operators.hpp"
#include "import/tflite/products.hpp"

namespace ingot::tflite {
namespace {

using Recurrence = Value (*)(Op&, Value);

Value over_sequence(Op& op, bool is_time_major, Recurrence run) {
  const auto swapped = [&](Value x) { return is_time_major ? x : transpose(x, {1, 0, 2}); };
  return swapped(run(op, swapped(op.input(0, 3))));
}

Value one_step(Op& op, Recurrence run) {
  return squeeze(run(op, unsqueeze(op.input(0, 2), {0})), {0});
}

Value lstm_op(Op& op) {
  if (op.option<int8_t>(3) != 0) fail("the BASIC kernel is not supported");
  return one_step(op, run_lstm);
}

Value sequence_lstm_op(Op& op) {
  if (op.option<bool>(5)) fail("diagonal recurrent weights are not supported");
  return over_sequence(op, op.option<bool>(3), run_lstm);
}

Value transposed_input(const Op& op, int position) {
  op.input(position, 2);
  return transpose(op.real_input(position), {1, 0});
}

template <int kActivationField>
Value run_rnn(Op& op, Value x) {
  if (op.is_quantized()) fail("a quantised input is not supported");
  const Value projected = matmul(x, transposed_input(op, 1)) + op.real_input(3);
  const Values results = run_over_time(
      projected, {reshape(op.input(4), part(projected.shape(), 1))},
      [&](Value row, const Values& last, const auto& capture) {
        return Values{activate(row + matmul(last[0], capture(transposed_input(op, 2))),
                               op.activation(kActivationField))};
      });
  op.scope().assign(op.entry().inputs[4], results[0]);
  return results[1];
}

/// Each filter projects the input to one number, remembers its last ones, and weighs those.
Value svdf_op(Op& op) {
  const Value x = op.input(0, 2);
  const Sym filters = op.input(1, 2).dim(0);
  const Sym memory = op.input(2, 2).dim(1);
  const int rank = op.positive(0);
  op.graph().require_le(1, memory, "the memory must not be empty");
  const auto remember = [&](Value features) {
    const Value old = slice(reshape(op.input(4), {x.dim(0), filters, memory}), 2, 1, memory - 1);
    const Value all = concat({old, unsqueeze(features, {2})}, 2);
    op.scope().assign(op.entry().inputs[4], all);
    return all;
  };
  const auto weigh = [&](Value state, Value weights) {
    const Value sums =
        sum(reshape(state * weights, {x.dim(0), filters / rank, rank, memory}), {2, 3});
    return op.has_input(3) ? sums + op.input(3) : sums;
  };
  if (!op.is_quantized())
    return activate(weigh(remember(matmul(x, transposed_input(op, 1))), op.real_input(2)),
                    op.activation(1));

  // TFLite's kernel applies no activation here, and moves by the zero point after it has saturated.
  const Grid state = op.grid(4);
  const Grid to = op.output_grid();
  if (op.grid(1).zero_point != 0 || op.grid(2).zero_point != 0)
    fail("the weights must have zero points of 0");
  const Value sums =
      integer_product(x, op.grid(0).zero_point, op.input(1), op.zero_point(1, 0),
                      [](Value a, Value b) { return matmul(a, transpose(b, {1, 0})); });
  const Value features =
      requantize(sums, multipliers_of(op.grid(0).scale, {op.grid(1).scale}, state.scale),
                 {state.dtype, state.scale, 0});
  const Value steps =
      map(remember(features + state.zero_point), [&](Expr e) { return state.steps(e); });
  return requantize(weigh(steps, cast(op.input(2), DType::I32)),
                    multipliers_of(state.scale, {op.grid(2).scale}, to.scale), to);
}

}  // namespace

Family recurrent_operators() {
  constexpr Quantized kComputed = Quantized::Computed;
  return {
      {"LSTM", lstm_op, kComputed},
      {"RNN", [](Op& op) { return one_step(op, run_rnn<0>); }, kComputed},
      {"SVDF", svdf_op, kComputed},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm_op, kComputed},
      {"UNIDIRECTIONAL_SEQUENCE_RNN",
       [](Op& op) { return over_sequence(op, op.option<bool>(0), run_rnn<1>); }, kComputed},
  };
}

}  // namespace ingot::tflite
