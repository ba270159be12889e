// Sequences and optionals inside a model, as exporters write for lists of tensors.
#include "base/limits.hpp"
#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

constexpr std::string_view kInsideOnly =
    "A sequence's length must be known when the model is compiled, and it can't be an input or an "
    "output.";

/// The input at `position` as a place from 0 to `last` in a sequence of `length` tensors.
size_t place_in_sequence(Op& op, int position, int64_t length, int64_t last) {
  const Value given = op.optional_scalar(position);
  const int64_t place =
      given ? fixed(op.static_sizes(given, "the position")[0], "the position") : last;
  const int64_t from_start = place < 0 ? place + length : place;
  if (from_start < 0 || from_start > last)
    fail("the position {} is outside a sequence of {}", place, length);
  return from_start;
}

Value sequence_at_op(Op& op) {
  const Values tensors = op.sequence_input(0);
  op.input(1);
  const Value place = op.optional_scalar(1);
  const auto is_like_first = [&](Value x) { return x.type() == tensors[0].type(); };
  if (op.statics().tensor(place) || tensors.empty() ||
      !std::ranges::all_of(tensors, is_like_first)) {
    return tensors[place_in_sequence(op, 1, std::ssize(tensors), std::ssize(tensors) - 1)];
  }
  const Value stacked = concat(transformed(tensors, [](Value x) { return unsqueeze(x, {0}); }), 0);
  return take(stacked, wrap_negative(reshape(op.index_input(1), {}), stacked.dim(0)), 0);
}

Sequence sequence_insert_op(Op& op) {
  Values tensors = op.sequence_input(0);
  const size_t place = place_in_sequence(op, 2, std::ssize(tensors), std::ssize(tensors));
  tensors.insert(tensors.begin() + place, op.input(1));
  return {tensors};
}

Sequence sequence_erase_op(Op& op) {
  Values tensors = op.sequence_input(0);
  const size_t place = place_in_sequence(op, 1, std::ssize(tensors), std::ssize(tensors) - 1);
  tensors.erase(tensors.begin() + place);
  return {tensors};
}

Sequence split_to_sequence_op(Op& op) {
  const Value x = op.input(0);
  const int axis = op.axis(x.rank(), 0);
  const Sym& total = x.dim(axis);
  const Value split = op.optional_input(1);
  const bool keeps_axis = op.flag("keepdims", true) || split;
  Shape sizes = split ? op.shape_from(split, "'split'") : Shape{1};
  if (!split || split.rank() == 0) {
    const Sym size = sizes[0];
    op.graph().require_le(1, size, "'split' must be positive");
    const int64_t count = fixed(ceil_div(total, size), "the number of parts");
    check_node_count(count);
    sizes.assign(count, size);
    if (count > 0) sizes.back() = total - size * (count - 1);
  }
  return {transformed(split_axis(x, axis, sizes),
                      [&](Value part) { return keeps_axis ? part : squeeze(part, {axis}); })};
}

Value concat_from_sequence_op(Op& op) {
  const Values tensors = op.sequence_input(0);
  if (tensors.empty()) fail("the sequence is empty");
  const bool stacks = op.flag("new_axis");
  const int axis = op.axis(tensors[0].rank() + (stacks ? 1 : 0));
  return concat(transformed(tensors, [&](Value x) { return stacks ? unsqueeze(x, {axis}) : x; }),
                axis);
}

}  // namespace

Family sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence_op},
      {"OptionalGetElement", [](Op& op) { return op.input(0); }, "Only of a tensor."},
      {"OptionalHasElement",
       [](Op& op) { return constant(op.graph(), Scalar(DType::Bool, bool(op.optional_input(0)))); },
       "Only of a tensor, or of no input."},
      {"SequenceAt", sequence_at_op},
      {"SequenceConstruct", [](Op& op) { return Sequence{op.inputs()}; }, kInsideOnly},
      {"SequenceEmpty",
       [](Op& op) {
         op.ignore({"dtype"});
         return Sequence{};
       },
       kInsideOnly},
      {"SequenceErase", sequence_erase_op},
      {"SequenceInsert", sequence_insert_op},
      {"SequenceLength",
       [](Op& op) { return dim_value(op.graph(), std::ssize(op.sequence_input(0))); }},
      {"SplitToSequence", split_to_sequence_op, kInsideOnly},
  };
}

}  // namespace ingot::onnx
