// Operators that take parts of a tensor, or put margins around it.
#include "base/limits.hpp"
#include "graph/control.hpp"
#include "graph/static_values.hpp"
#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

/// `count` positions, which may be computed as the model runs.
Shape positions_at(const Op& op, int position, size_t count) {
  const Value x = op.input(position);
  if (!is_integer(x.dtype()) || product(x.shape()) != count)
    fail("input {} must hold {} integers, but is {}", position, count, x.type());
  return transformed(sequence(0, count), [&](int i) {
    return bind_integer(slice(reshape(x, {static_cast<int64_t>(count)}), 0, i, 1), "a position");
  });
}

Value slice_op(Op& op) {
  Value x = op.input(0);
  const Shape starts = positions_at(op, 1, x.rank());
  const Shape sizes = positions_at(op, 2, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Sym size = sizes[axis] == -1 ? x.dim(axis) - starts[axis] : sizes[axis];
    for (const Sym& margin : {starts[axis], size, x.dim(axis) - starts[axis] - size})
      op.graph().require_le(0, margin, fmt::format("the slice leaves axis {}", axis));
    x = slice(x, axis, starts[axis], size);
  }
  return x;
}

/// A negative position counts from the end.
Sym from_start(const Sym& position, const Sym& size) {
  return position + size * min(max(-position, 0), 1);
}

Value strided_slice_op(Op& op) {
  enum Mask : uint8_t { kBegin, kEnd, kEllipsis, kNewAxis, kShrink, kEndIsOffset };
  Value x = op.input(0);
  const std::vector<int64_t> steps = op.integers(3);
  const int count = steps.size();
  check_rank(count);
  const Shape begins = positions_at(op, 1, count);
  const Shape ends = positions_at(op, 2, count);
  const auto has = [&](Mask mask, int entry) {
    return (op.option<uint32_t>(mask) >> entry & 1) != 0;
  };

  for (int entry = 0, axis = 0; entry < count; ++entry) {
    if (has(kEllipsis, entry)) {
      axis = std::max<int>(
          axis, x.rank() - std::ranges::count_if(sequence(entry + 1, count),
                                                 [&](int later) { return !has(kNewAxis, later); }));
      continue;
    }
    if (has(kNewAxis, entry)) {
      x = unsqueeze(x, {axis++});
      continue;
    }
    const Sym size = x.dim(axis);
    const int64_t step = steps[entry];
    if (step == 0) fail("a stride is 0");
    const int low = step > 0 ? 0 : -1;
    const auto limited = [&](const Sym& position) {
      return min(max(from_start(position, size), low), size + low);
    };
    const Sym first = has(kBegin, entry) ? (step > 0 ? 0 : size - 1) : limited(begins[entry]);
    if (has(kShrink, entry)) {
      for (const Sym& margin : {first, size - 1 - first})
        op.graph().require_le(0, margin, "a position is out of range");
      x = squeeze(slice(x, axis, first, 1), {axis});
      continue;
    }
    const Sym end = has(kEnd, entry)
                        ? (step > 0 ? size : -1)
                        : limited(ends[entry] + (op.option<bool>(kEndIsOffset) ? first : 0));
    x = slice(x, axis++, first,
              max(ceil_div(step > 0 ? end - first : first - end, std::abs(step)), 0), step);
  }
  return x;
}

Values split_into(Value x, int axis, const Shape& sizes) {
  for (const Sym& size : sizes) x.graph().require_le(0, size, "a size must not be negative");
  x.graph().require_equal(std::accumulate(sizes.begin(), sizes.end(), Sym()), x.dim(axis),
                          fmt::format("the parts don't add up to axis {} of {}", axis, x.type()));
  Sym start;
  return transformed(sizes, [&](const Sym& size) {
    return slice(x, axis, std::exchange(start, start + size), size);
  });
}

Values split_op(Op& op) {
  const int axis = op.integer(0);
  const int count = std::max(op.output_count(), 1);
  return split_into(op.input(1), axis, Shape(count, op.input(1).dim(axis) / count));
}

Values split_v_op(Op& op) {
  const int axis = op.integer(2);
  Shape sizes = op.sizes(1);
  if (const auto open = std::ranges::find(sizes, Sym(-1)); open != sizes.end())
    *open = op.input(0).dim(axis) - 1 - std::accumulate(sizes.begin(), sizes.end(), Sym());
  return split_into(op.input(0), axis, sizes);
}

Values unpack_op(Op& op) {
  const auto axis = op.option<int32_t>(1);
  return transformed(split_into(op.input(0), axis, Shape(op.output_count(), 1)),
                     [&](Value x) { return squeeze(x, {axis}); });
}

Value reverse_op(Op& op) {
  Value x = op.input(0);
  for (const int axis : op.integers(1)) x = slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
  return x;
}

/// The amounts before and after `count` axes from `first` on, and 0 for the others.
std::array<Shape, 2> margins_at(const Op& op, int position, int first, int count) {
  const Shape pairs = op.sizes(position);
  const int rank = op.input(0).rank();
  if (pairs.size() != 2 * count || first + count > rank)
    fail("input {} must have a pair for each of {} axes", position, count);
  std::array<Shape, 2> margins{Shape(rank), Shape(rank)};
  for (int i = 0; i < pairs.size(); ++i) {
    op.graph().require_le(0, pairs[i], "a margin must not be negative");
    margins[i % 2][first + i / 2] = pairs[i];
  }
  return margins;
}

Scalar real_zero(const Op& op) {
  return {op.input(0).dtype(), op.is_quantized() ? op.grid(0).zero_point : 0};
}

Value pad_op(Op& op) {
  const Value x = op.input(0);
  const auto [before, after] = margins_at(op, 1, 0, x.rank());
  if (!op.has_input(2)) return pad(x, before, after, real_zero(op));
  const Value fill = reshape(op.input(2), {});
  if (const auto known = op.graph().statics().tensor(fill); known && fill.dtype() == x.dtype())
    return pad(x, before, after, get_element(*known, 0));
  const Value is_inside =
      pad(full(op.graph(), x.shape(), {DType::Bool, true}), before, after, {DType::Bool, false});
  return where(is_inside, pad(x, before, after, real_zero(op)), fill);
}

Value mirror_pad_op(Op& op) {
  const Value x = op.input(0);
  const auto [before, after] = margins_at(op, 1, 0, x.rank());
  const int repeats_edge = op.option<uint8_t>(0);
  if (repeats_edge > 1) fail("its mode, number {}, is neither REFLECT nor SYMMETRIC", repeats_edge);
  const Axes axes = sequence(0, x.rank());
  for (const int axis : axes) {
    op.graph().require_le(max(before[axis], after[axis]), max(x.dim(axis) - 1 + repeats_edge, 0),
                          "a margin is wider than what it mirrors");
  }
  return view(x,
              transformed(axes, [&](int axis) { return before[axis] + x.dim(axis) + after[axis]; }),
              [&](const Index& i) {
                return transformed(axes, [&](int axis) {
                  const Sym at = i[axis] - before[axis];
                  return min(max(at, -at - repeats_edge), 2 * x.dim(axis) - 2 + repeats_edge - at);
                });
              });
}

Shape block_of(const Op& op) {
  const Shape block = op.sizes(1);
  for (const Sym& size : block) op.graph().require_le(1, size, "a block must not be empty");
  return block;
}

Value space_to_batch_op(Op& op) {
  const Shape block = block_of(op);
  const auto [before, after] = margins_at(op, 2, 1, block.size());
  const Value x = pad(op.input(0), before, after, real_zero(op));
  Shape shape = x.shape();
  shape[0] *= product(block);
  for (int axis = 1; const Sym& size : block) {
    op.graph().require_equal(shape[axis] % size, 0, "the blocks don't fill the padded input");
    shape[axis] = shape[axis] / size;
    ++axis;
  }
  return view(x, shape, [&](Index i) {
    const Index digits = delinearize(i[0], joined(block, Shape{x.dim(0)}));
    i[0] = digits.back();
    for (int axis = 0; axis < block.size(); ++axis)
      i[1 + axis] = i[1 + axis] * block[axis] + digits[axis];
    return i;
  });
}

Value batch_to_space_op(Op& op) {
  const Value x = op.input(0);
  const Shape block = block_of(op);
  const auto [before, after] = margins_at(op, 2, 1, block.size());
  op.graph().require_equal(x.dim(0) % product(block), 0, "the batch is no multiple of the block");
  Shape shape = x.shape();
  shape[0] = shape[0] / product(block);
  for (int axis = 1; const Sym& size : block) {
    shape[axis] = shape[axis] * size - before[axis] - after[axis];
    op.graph().require_le(0, shape[axis++], "more is cropped than there is");
  }
  return view(x, shape, [&](Index i) {
    Index digits;
    for (int axis = 1; const Sym& size : block) {
      digits.push_back((i[axis] + before[axis]) % size);
      i[axis] = (i[axis] + before[axis]) / size;
      ++axis;
    }
    i[0] += linearize(digits, block) * shape[0];
    return i;
  });
}

Value dynamic_update_slice_op(Op& op) {
  const Value x = op.input(0);
  const Value update = op.input(1, x.rank());
  const Shape starts = positions_at(op, 2, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    op.graph().require_le(update.dim(axis), x.dim(axis), "the update is larger than the input");
  return scatter(x, update, [&](const Index& i) {
    return transformed(sequence(0, x.rank()), [&](int axis) {
      return GatherIndex(i[axis] + min(max(starts[axis], 0), x.dim(axis) - update.dim(axis)));
    });
  });
}

}  // namespace

Family slice_operators() {
  constexpr Quantized kMoved = Quantized::Moved;
  return {
      {"BATCH_TO_SPACE_ND", batch_to_space_op, kMoved},
      {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice_op, kMoved},
      {"MIRROR_PAD", mirror_pad_op, kMoved},
      {"PAD", pad_op, kMoved},
      {"PADV2", pad_op, kMoved},
      {"REVERSE_V2", reverse_op, kMoved},
      {"SLICE", slice_op, kMoved},
      {"SPACE_TO_BATCH_ND", space_to_batch_op, kMoved},
      {"SPLIT", split_op, kMoved},
      {"SPLIT_V", split_v_op, kMoved},
      {"STRIDED_SLICE", strided_slice_op, kMoved},
      {"UNPACK", unpack_op, kMoved},
  };
}

}  // namespace ingot::tflite
