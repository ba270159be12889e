// Operators whose positions come from a tensor.
#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

using Source = std::vector<GatherIndex>;

Source to_source(const Index& index) { return {index.begin(), index.end()}; }

Value gather_op(Op& op) {
  const Value data = op.input(0);
  const Value indices = op.index_input(1);
  const int axis = op.axis(data.rank(), 0);
  const Sym& size = data.dim(axis);
  // One known position is a view.
  const auto known = product(indices.shape()) == 1 ? op.statics().integers(indices) : std::nullopt;
  if (!known || !known->front().is_constant())
    return take(data, wrap_negative(indices, size), axis);
  const Sym& index = known->front();
  const bool from_end = index.constant_term() < 0;
  op.graph().require_le(from_end ? -index : index + 1, size,
                        fmt::format("the index {} is outside an axis of size {}", index, size));
  return unsqueeze(at(data, axis, from_end ? index + size : index),
                   sequence(axis, axis + indices.rank()));
}

Value gather_elements_op(Op& op) {
  const Value data = op.input(0);
  const Value indices = op.index_input(1);
  const int axis = op.axis(data.rank(), 0);
  require_indices_fit(indices, data, axis);
  return take_along(data, wrap_negative(indices, data.dim(axis)), axis);
}

Value gather_nd_op(Op& op) {
  const Value data = op.input(0);
  const Value indices = op.index_input(1);
  const int64_t batch_rank = op.integer("batch_dims", 0);
  const int64_t depth = fixed(indices.dim(-1), "the last size of the indices");
  const int outer_rank = indices.rank() - 1;
  const std::string why = fmt::format("the indices {} don't fit the data {} with batch_dims {}",
                                      indices.type(), data.type(), batch_rank);
  if (batch_rank < 0 || batch_rank > outer_rank || depth < 1 || depth > data.rank() - batch_rank) {
    throw UserError(why);
  }
  for (int axis = 0; axis < batch_rank; ++axis) {
    op.graph().require_equal(indices.dim(axis), data.dim(axis), why);
  }
  const Shape shape =
      joined(part(indices.shape(), 0, outer_rank), part(data.shape(), batch_rank + depth));
  const Values coordinates = transformed(sequence(0, depth), [&](int k) {
    const Value positions = wrap_negative(at(indices, outer_rank, k), data.dim(batch_rank + k));
    return with_trailing_axes(positions, shape.size());
  });
  return gather(data, shape, [&](const Index& i) {
    return joined(to_source(part(i, 0, batch_rank)), coordinates, part(i, outer_rank));
  });
}

Value one_hot_op(Op& op) {
  const Sym depth = op.shape_from(cast(reshape(op.input(1), {}), DType::I64), "'depth'")[0];
  const Value values = op.input(2);
  require_shape(values, {2}, "'values'");
  Value indices = cast(op.input(0), DType::I64);
  if (op.opset() >= 11) indices = wrap_negative(indices, depth);
  const int rank = indices.rank() + 1;
  const int axis = op.axis(rank, -1);
  const Value classes = with_trailing_axes(iota(op.graph(), {depth}, 0), rank - axis);
  return where(equal(unsqueeze(indices, {axis}), classes), at(values, 0, 1), at(values, 0, 0));
}

Value reverse_sequence_op(Op& op) {
  const Value x = op.input(0);
  const Axes axes = to_axes(Shape{op.integer("time_axis", 0), op.integer("batch_axis", 1)}, 2);
  const Value lengths = op.index_input(1);
  require_shape(lengths, {x.dim(axes[1])}, "'sequence_lens'");
  const Value time = with_trailing_axes(iota(op.graph(), {x.dim(axes[0])}, 0), x.rank() - axes[0]);
  const Value length = with_trailing_axes(lengths, x.rank() - axes[1]);
  return gather(x, x.shape(), [&](const Index& i) {
    Source source = to_source(i);
    source[axes[0]] = where(less(time, length), length - 1 - time, time);
    return source;
  });
}

/// The loss for log-probabilities [batch, classes, ...]. The node's further inputs are the labels
/// and the classes' weights.
Value negative_log_likelihood(Op& op, Value log_probabilities) {
  const Value x = widened(log_probabilities);
  Value labels = op.index_input(1);
  require_shape(labels, joined(Shape{x.dim(0)}, part(x.shape(), 2)), "the labels");
  Value counted = full(op.graph(), labels.shape(), Scalar(DType::Bool, 1));
  if (op.has("ignore_index")) {
    counted = not_equal(labels, op.integer("ignore_index"));
    labels = where(counted, labels, 0);
  }
  Value weights = cast(counted, x.dtype());
  if (const Value class_weights = op.optional_input(2)) {
    require_shape(class_weights, {x.dim(1)}, "the weights");
    weights = where(counted, take(widened(class_weights), labels, 0), 0);
  }
  const Value chosen = gather(
      x, labels.shape(), [&](const Index& i) { return joined(Source{i[0], labels}, part(i, 1)); });
  Value loss = where(counted, -chosen * weights, 0);

  const std::string_view reduction = op.choice("reduction", {"mean", "sum", "none"});
  const Axes all = sequence(0, loss.rank());
  if (reduction != "none") loss = sum(loss, all);
  if (reduction == "mean") loss = loss / sum(weights, all);
  return cast(loss, log_probabilities.dtype());
}

Value class_scores(Op& op) {
  op.float_input(0);
  return op.image_input(0, 0);
}

Values softmax_cross_entropy_op(Op& op) {
  const Value log_probabilities = log_softmax(class_scores(op), 1);
  return {negative_log_likelihood(op, log_probabilities), log_probabilities};
}

}  // namespace

Family gather_operators() {
  return {
      {"Gather", gather_op},
      {"GatherElements", gather_elements_op},
      {"GatherND", gather_nd_op},
      {"NegativeLogLikelihoodLoss",
       [](Op& op) { return negative_log_likelihood(op, class_scores(op)); }},
      {"OneHot", one_hot_op},
      {"ReverseSequence", reverse_sequence_op},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_op},
  };
}

}  // namespace ingot::onnx
