// Constants, and operators that move elements.
#include "base/complex.hpp"
#include "base/limits.hpp"
#include "import/mlir/tosa/common.hpp"

namespace ingot::mlir::tosa {
namespace {

Item const_op(Op& op) {
  const Type& type = op.result_type();
  const Attribute& values = op.attribute({"values", "value"});
  // A shape of no axes may be written with one element.
  if (type.shape == std::vector<int64_t>{0})
    return full(op.graph(), {0}, {part_type(type.element), 0});
  return op.constant_of(values, type);
}

Item identity_op(Op& op) { return operands(op, 1)[0]; }

/// An operand of the type !tosa.shape.
Shape shape_operand(const Op& op, int position) {
  const std::optional<int64_t> count = of_rank(op, position, 1).dim(0).constant();
  if (!count || *count > kMaxRank) fail("operand {} is no shape", position);
  return op.integers_of(position, *count);
}

Item concat_op(Op& op) {
  return concat(operands(op, op.count()), op.axis("axis", op.real(0).rank()));
}

Item pad_op(Op& op) {
  const Value x = operands(op, 3)[0];
  const Shape margins = op.sizes_of(1, 2 * x.rank());
  const auto side = [&](int which) {
    return transformed(sequence(0, x.rank()), [&](int axis) { return margins[2 * axis + which]; });
  };
  return padded(x, single(op, 2), side(0), side(1), Shape(x.rank()));
}

Item reshape_op(Op& op) {
  const Value x = operands(op, 2)[0];
  Shape shape = shape_operand(op, 1);
  const auto open = std::ranges::find(shape, Sym(-1));
  if (open != shape.end()) *open = 1;
  for (const Sym& size : shape)
    op.graph().require_le(open != shape.end(), size, "only one of its sizes may be left open");
  if (open != shape.end()) *open = product(x.shape()) / product(shape);
  return reshape(x, shape);
}

Item reverse_op(Op& op) {
  const Value x = operands(op, 1)[0];
  const int axis = op.axis("axis", x.rank());
  return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Item slice_op(Op& op) {
  Value x = operands(op, 3)[0];
  const Shape starts = op.sizes_of(1, x.rank());
  const Shape sizes = op.integers_of(2, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Sym size = sizes[axis] == -1 ? x.dim(axis) - starts[axis] : sizes[axis];
    const std::string why = fmt::format("the slice leaves axis {} of {}", axis, op.input(0));
    op.graph().require_le(0, size, why);
    op.graph().require_le(starts[axis] + size, x.dim(axis), why);
    x = slice(x, axis, starts[axis], size);
  }
  return x;
}

Item tile_op(Op& op) {
  const Value x = operands(op, 2)[0];
  const Shape counts = op.sizes_of(1, x.rank());
  const Axes axes = sequence(0, x.rank());
  const Shape shape = transformed(axes, [&](int axis) { return counts[axis] * x.dim(axis); });
  return view(x, shape, [&](const Index& i) {
    return transformed(axes,
                       [&](int k) { return counts[k] == 1 ? i[k] : i[k] % max(x.dim(k), 1); });
  });
}

Item transpose_op(Op& op) {
  const Value x = operands(op, 1)[0];
  return transpose(x, checked_axes(op.integers("perms", x.rank()), x.rank()));
}

/// The place in [batch, rows, channels] that the operand [batch, positions] picks for an element.
std::vector<GatherIndex> picked_row(const Op& op, const Index& i) {
  return {i[0], unsqueeze(op.real(1), {2}), i[2]};
}

Shape shape_of_picked(const Op& op) {
  const Shape& all = of_rank(op, 0, 3).shape();
  op.graph().require_equal(of_rank(op, 1, 2).dim(0), all[0], "its operands must have one batch");
  return {all[0], op.real(1).dim(1), all[2]};
}

Item gather_op(Op& op) {
  const Value x = operands(op, 2)[0];
  return gather(x, shape_of_picked(op), std::bind_front(picked_row, std::cref(op)));
}

Item scatter_op(Op& op) {
  const Values x = operands(op, 3);
  return scatter(x[0], with_shape(x[2], shape_of_picked(op)).real,
                 std::bind_front(picked_row, std::cref(op)));
}

/// Position i of the result lies at (i * step + offset) / unit in the input.
struct ResizedAxis {
  int64_t unit;
  int64_t step;
  int64_t offset;
  int64_t border;
};

Value resize_axis(Value x, int axis, const ResizedAxis& by, bool is_linear) {
  constexpr int64_t kLargestUnit = 1 << 11;
  constexpr int64_t kMostUnits = 16;
  if (by.unit < 1 || by.unit > kLargestUnit || by.step < 1 || by.step >= kMostUnits * by.unit ||
      by.offset < -by.unit || by.offset >= kMostUnits * by.unit ||
      by.border < -kMostUnits * by.unit || by.border >= by.unit)
    fail("its scale, offset or border is outside the range that TOSA allows");
  const Sym last = x.dim(axis) - 1;
  Shape shape = x.shape();
  shape[axis] = (last * by.unit - by.offset + by.border) / by.step + 1;
  x.graph().require_le(1, min(shape[axis], x.dim(axis)), "the images must not be empty");
  const auto place = [&](const Sym& i) { return i * by.step + by.offset; };
  const auto neighbour = [&](int64_t ahead) {
    return view(x, shape, [&](Index i) {
      i[axis] = min(max((place(i[axis]) + ahead) / by.unit, 0), last);
      return i;
    });
  };
  if (!is_linear) return neighbour(by.unit / 2);
  const Value rest = cast(iota(x.graph(), joined(Shape{shape[axis]}, Shape(3 - axis, 1)),
                               [&](const Index& i) { return place(i[0]) % by.unit; }),
                          x.dtype());
  // Integers are not divided, so their result is `unit` times too large.
  const Value weight = folded(is_float(x.dtype()) ? rest / by.unit : rest);
  return neighbour(0) * ((is_float(x.dtype()) ? 1 : by.unit) - weight) +
         neighbour(by.unit) * weight;
}

Item resize_op(Op& op) {
  operands(op, 4);
  const bool is_linear = case_of(op, "mode", {"NEAREST_NEIGHBOR", "BILINEAR"}) == 1;
  const DType type = op.result_type().element;
  const std::vector<int64_t> numbers = transformed(
      joined(op.integers_of(1, 4), op.integers_of(2, 2), op.integers_of(3, 2)), [](const Sym& x) {
        if (!x.is_constant()) fail("its scale, offset and border must be constants");
        return x.constant_term();
      });
  Value x = convert(of_rank(op, 0, 4), type).real;
  if (is_linear) x = widen(x);
  for (const int i : {1, 0}) {
    x = resize_axis(x, 1 + i, {numbers[2 * i], numbers[2 * i + 1], numbers[4 + i], numbers[6 + i]},
                    is_linear);
  }
  return cast(x, type);
}

}  // namespace

Family layout_operators() {
  return {
      {"tosa.concat", concat_op},       {"tosa.const", const_op},
      {"tosa.const_shape", const_op},   {"tosa.gather", gather_op},
      {"tosa.identity", identity_op},   {"tosa.pad", pad_op},
      {"tosa.reshape", reshape_op},     {"tosa.resize", resize_op},
      {"tosa.reverse", reverse_op},     {"tosa.scatter", scatter_op},
      {"tosa.slice", slice_op},         {"tosa.tile", tile_op},
      {"tosa.transpose", transpose_op},
  };
}

}  // namespace ingot::mlir::tosa
