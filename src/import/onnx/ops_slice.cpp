// Operators that cut a tensor down or extend it.
#include "base/limits.hpp"
#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

/// A Slice's start or end, as a position from `low` to `high` on an axis of this size.
Sym clamped_position(const GatherIndex& element, const Sym& size, int64_t low, const Sym& high) {
  if (const auto* unknown = std::get_if<Value>(&element)) {
    const Value position =
        minimum(maximum(wrap_negative(*unknown, size), low), dim_value(unknown->graph(), high));
    // On an empty axis, `high` may be -1.
    return low == 0 && provably_le(0, high) ? bind_dim(position, "a position")
                                            : bind_dim(position + 1, "a position") - 1;
  }
  const Sym& given = std::get<Sym>(element);
  // Exporters write the extremes of int64 for "to the end".
  if (given.is_constant() && given.constant_term() >= kMaxElements) return high;
  if (given.is_constant() && given.constant_term() <= -kMaxElements) return min(low, high);
  const Sym is_negative = min(max(-given, 0), 1);
  return min(max(given + size * is_negative, low), high);
}

/// With a negative step, the largest int32 or int64 as an end means the axis's start. ONNX's text
/// gives nothing there, but TensorFlow's exporter writes `x[::-1]` so, and ONNX Runtime follows it.
GatherIndex backward_end(const GatherIndex& end) {
  if (const auto* unknown = std::get_if<Value>(&end))
    return where(equal(*unknown, INT32_MAX) | equal(*unknown, INT64_MAX), -kMaxElements, *unknown);
  const Sym& given = std::get<Sym>(end);
  return given == INT32_MAX || given == INT64_MAX ? Sym(-kMaxElements) : given;
}

Value slice_axis(Value x, int axis, const GatherIndex& start, const GatherIndex& end,
                 int64_t step) {
  if (step == 0) fail("a step must not be 0");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const Sym& size = x.dim(axis);
  const Sym high = step > 0 ? size : size - 1;
  const Sym first = clamped_position(start, size, 0, high);
  const Sym stop = step > 0 ? clamped_position(end, size, 0, high)
                            : clamped_position(backward_end(end), size, -1, high);
  const Sym distance = step > 0 ? stop - first : first - stop;
  const Sym count = ceil_div(max(distance, 0), std::abs(step));
  const StaticValues& statics = x.graph().statics();
  return slice(x, axis, statics.simplified(first), statics.simplified(count), step);
}

/// `kInputsSince` is the opset in which the lists stopped being attributes.
template <int kInputsSince>
Value slice_op(Op& op) {
  Value x = op.input(0);
  const auto starts = op.elements(op.list("starts", kInputsSince, 1), "'starts'");
  const auto ends = op.elements(op.list("ends", kInputsSince, 2), "'ends'");
  const Axes axes =
      op.optional_axes(x.rank(), kInputsSince, 3).value_or(sequence(0, starts.size()));
  const Value given_steps = op.optional_list("steps", kInputsSince, 4);
  const Shape steps =
      given_steps ? op.static_sizes(given_steps, "'steps'") : Shape(starts.size(), 1);
  check_length("ends", ends.size(), starts.size());
  check_length("axes", axes.size(), starts.size());
  check_length("steps", steps.size(), starts.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    x = slice_axis(x, axes[i], starts[i], ends[i], fixed(steps[i], "a step"));
  }
  return x;
}

/// 'border' is the left, top, right and bottom margins. 'scale', a height and a width, overrides
/// the last two.
Value crop_op(Op& op) {
  Value x = op.input(0);
  if (x.rank() != 4) fail("the input must have 4 axes, but is {}", x.type());
  const Shape border = to_shape(op.integers("border"));
  const Shape sizes = to_shape(op.integers("scale", std::vector<int64_t>()));
  check_length("border", border.size(), 4);
  if (!sizes.empty()) check_length("scale", sizes.size(), 2);
  const std::string why = fmt::format("the region is not inside the image {}", x.type());
  for (const int axis : {2, 3}) {
    const Sym& start = border[3 - axis];
    const Sym count = sizes.empty() ? x.dim(axis) - start - border[5 - axis] : sizes[axis - 2];
    op.graph().require_le(0, min(start, count), why);
    op.graph().require_le(start + count, x.dim(axis), why);
    x = slice(x, axis, start, count);
  }
  return x;
}

Shape split_sizes(Op& op, const Sym& total) {
  // Opset 1 has both the attribute and an input, which is of the data's own type.
  if (op.opset() == 1 && op.optional_input(1)) {
    return op.static_sizes(cast(op.input(1), DType::I64), "'split'");
  }
  if (const Value sizes = op.optional_list("split", 13, 1)) return op.shape_from(sizes, "'split'");
  const int count = op.output_count();
  if (op.integer("num_outputs", count) != count || count == 0) {
    fail("'num_outputs' is {}, but the node has {} outputs", op.integer("num_outputs", 1), count);
  }
  if (op.opset() < 18) return Shape(count, total / count);
  Shape sizes(count, ceil_div(total, count));
  sizes.back() = total - sizes[0] * (count - 1);
  return sizes;
}

Values split_op(Op& op) {
  const Value x = op.input(0);
  const int axis = op.axis(x.rank(), 0);
  const Shape sizes = split_sizes(op, x.dim(axis));
  check_length("split", sizes.size(), op.output_count());
  return split_axis(x, axis, sizes);
}

/// Pads with an element that may be known only at run time.
Value pad_with(Op& op, Value x, const Shape& before, const Shape& after, Value element) {
  if (element.dtype() != x.dtype()) {
    fail("the data holds {}, but the constant value is {}", x.dtype(), element.dtype());
  }
  if (const auto known = op.statics().tensor(element)) {
    return pad(x, before, after, get_element(*known, 0));
  }
  const Value inside = pad(full(op.graph(), x.shape(), Scalar(DType::Bool, 1)), before, after,
                           Scalar(DType::Bool, 0));
  return where(inside, pad(x, before, after, Scalar(x.dtype(), 0)), element);
}

/// Where to read for `position`, which may lie outside an axis of this size.
Sym fold_position(std::string_view mode, const Sym& position, const Sym& size) {
  const Sym last = size - 1;
  if (mode == "edge") return min(max(position, 0), last);
  if (mode == "wrap") return position % size;
  const Sym period = max(2 * last, 1);
  const bool reflects_once = provably_le(-last, position) && provably_le(position, period);
  const Sym phase = reflects_once ? max(position, -position) : position % period;
  return min(phase, period - phase);
}

/// Pads one axis with the tensor's own elements.
Value extend_axis(Value x, int axis, const Sym& before, const Sym& after, std::string_view mode) {
  if (before == 0 && after == 0) return x;
  const Sym& size = x.dim(axis);
  x.graph().require_le(1, size, fmt::format("can't pad an empty axis in {} mode", mode));
  const auto positions = [&](const Sym& first, const Sym& count) {
    Shape shape = x.shape();
    shape[axis] = count;
    return view(x, shape, [&](Index i) {
      i[axis] = fold_position(mode, first + i[axis], size);
      return i;
    });
  };
  // A position that may go round the axis takes a division, which the middle had better be spared.
  const bool divides =
      mode == "wrap" || (mode == "reflect" && !provably_lt(max(before, after), size));
  return divides ? concat({positions(-before, before), x, positions(size, after)}, axis)
                 : positions(-before, before + size + after);
}

Value pad_op(Op& op) {
  Value x = op.input(0);
  const std::string_view mode = op.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const auto pads =
      transformed(op.elements(op.list(op.opset() < 2 ? "paddings" : "pads", 11, 1), "'pads'"),
                  [](const GatherIndex& amount) {
                    const auto* unknown = std::get_if<Value>(&amount);
                    return unknown ? bind_integer(*unknown, "a pad") : std::get<Sym>(amount);
                  });
  const Axes axes = op.optional_axes(x.rank(), 11, 3).value_or(sequence(0, x.rank()));
  check_length("pads", pads.size(), 2 * axes.size());
  const Value given =
      op.opset() < 11 ? operand_like(x, op.real("value", 0)) : op.optional_scalar(2);

  Shape before(x.rank());
  Shape after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[i + axes.size()];
  }
  if (mode == "constant") return pad_with(op, x, before, after, given ? given : operand_like(x, 0));
  for (const int axis : axes) {
    // A negative amount crops, before any padding.
    const Sym kept = x.dim(axis) + min(before[axis], 0) + min(after[axis], 0);
    op.graph().require_le(0, kept, "'pads' crops more than the whole axis");
    x = slice(x, axis, max(-before[axis], 0), kept);
    x = extend_axis(x, axis, max(before[axis], 0), max(after[axis], 0), mode);
  }
  return x;
}

Value center_crop_pad_op(Op& op) {
  const Value x = op.input(0);
  const Shape sizes = op.shape_from(op.input(1), "'shape'");
  const Axes axes =
      op.has("axes") ? to_axes(to_shape(op.integers("axes")), x.rank()) : sequence(0, x.rank());
  check_length("shape", sizes.size(), axes.size());
  Shape before(x.rank());
  Shape after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    // The odd element is added or removed at the end.
    const Sym growth = sizes[i] - x.dim(axes[i]);
    before[axes[i]] = max(growth, 0) / 2 - max(-growth, 0) / 2;
    after[axes[i]] = growth - before[axes[i]];
  }
  return pad(x, before, after, Scalar(x.dtype(), 0));
}

Value trilu_op(Op& op) {
  const Value x = op.input(0);
  const Value diagonal =
      iota(op.graph(), {x.dim(-2), x.dim(-1)}, [](const Index& i) { return i[1] - i[0]; });
  const Value given = op.optional_scalar(1);
  const Value k = given ? given : operand_like(diagonal, 0);
  return where(op.flag("upper", true) ? greater_equal(diagonal, k) : less_equal(diagonal, k), x, 0);
}

}  // namespace

Values split_axis(Value x, int axis, const Shape& sizes) {
  const std::string why =
      fmt::format("can't split an axis of size {} into {}", x.dim(axis), shape_text(sizes));
  Sym end = 0;
  const Shape starts = transformed(sizes, [&](const Sym& size) {
    x.graph().require_le(0, size, why);
    return std::exchange(end, end + size);
  });
  x.graph().require_equal(end, x.dim(axis), why);
  return transformed(sequence(0, sizes.size()),
                     [&](int i) { return slice(x, axis, starts[i], sizes[i]); });
}

Family slice_operators() {
  return {
      {"CenterCropPad", center_crop_pad_op},
      {"Crop", crop_op, kRetired},
      {"DynamicSlice", slice_op<1>, kRetired},
      {"Pad", pad_op},
      {"Slice", slice_op<10>},
      {"Split", split_op},
      {"Trilu", trilu_op},
  };
}

}  // namespace ingot::onnx
