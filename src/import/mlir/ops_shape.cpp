// Sources, and operations that move elements to places that sizes alone decide.
#include "base/limits.hpp"
#include "import/mlir/operators.hpp"
#include "ops/sliding_windows.hpp"

namespace ingot::mlir {
namespace {

Item constant_op(Op& op) {
  const auto& all = op.syntax().attributes;
  const auto bare = std::ranges::find(all, "", &Attribute::name);
  return op.constant_of(bare == all.end() ? op.attribute("value") : *bare, op.result_type());
}

/// The shape of the result: as declared, or for the operation's dynamic twin, from its last
/// operand.
Shape shape_of_result(const Op& op) {
  const bool is_dynamic = op.syntax().name.starts_with("stablehlo.dynamic_");
  return is_dynamic ? op.sizes_of(std::max(op.count() - 1, 0), op.result_type().shape.size())
                    : op.result_shape();
}

Item iota_op(Op& op) {
  const Shape shape = shape_of_result(op);
  return convert(iota(op.graph(), shape, op.axis({"iota_dimension", "dim"}, shape.size())),
                 op.result_type().element);
}

Item broadcast_in_dim_op(Op& op) {
  const Shape shape = shape_of_result(op);
  const Axes places = op.axes({"broadcast_dimensions", "dims"}, shape.size());
  check_count("broadcast dimensions", places.size(), op.input(0).rank());
  return each(op.input(0), [&](Value x) {
    return view(broadcast_to(x, picked(shape, places)), shape,
                [&](const Index& i) { return picked(i, places); });
  });
}

Item broadcast_op(Op& op) {
  const Shape shape =
      joined(to_shape(op.integers({"broadcast_sizes", "sizes"})), op.input(0).shape());
  for (const Sym& size : shape) op.graph().require_le(0, size, "a size must not be negative");
  return each(op.input(0), [&](Value x) { return broadcast_to(x, shape); });
}

Item reshape_op(Op& op) {
  const Shape shape = shape_of_result(op);
  return each(op.input(0), [&](Value x) { return reshape(x, shape); });
}

Item transpose_op(Op& op) {
  const Axes order = op.axes({"permutation", "dims"}, op.input(0).rank());
  return each(op.input(0), [&](Value x) { return transpose(x, order); });
}

Item reverse_op(Op& op) {
  return each(op.input(0), [&](Value x) {
    for (const int axis : op.axes({"dimensions", "dims"}, x.rank()))
      x = slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
    return x;
  });
}

Item concatenate_op(Op& op) {
  const int axis = op.axis({"dimension", "dim"}, op.input(0).rank());
  const auto join = [&](Value Item::* part) {
    return concat(transformed(sequence(0, op.count()),
                              [&](int i) {
                                if (op.input(i).dtype() != op.input(0).dtype())
                                  fail("{} and {} must have one element type", op.input(0),
                                       op.input(i));
                                return op.input(i).*part;
                              }),
                  axis);
  };
  return {join(&Item::real), op.input(0).imag ? join(&Item::imag) : Value()};
}

Item sliced(Item x, const Shape& starts, const Shape& limits, const Shape& strides) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<int64_t> stride = strides[axis].constant();
    if (stride.value_or(0) < 1) fail("its strides must be fixed and positive");
    for (const Sym& margin :
         {starts[axis], limits[axis] - starts[axis], x.shape()[axis] - limits[axis]})
      x.real.graph().require_le(0, margin, fmt::format("the slice leaves axis {}", axis));
    x = each(x, [&](Value part) {
      return slice(part, axis, starts[axis], ceil_div(limits[axis] - starts[axis], *stride),
                   *stride);
    });
  }
  return x;
}

Item slice_op(Op& op) {
  const int rank = op.input(0).rank();
  const auto listed = [&](const char* key) { return to_shape(op.integers(key, rank)); };
  if (op.find("start_indices"))
    return sliced(op.input(0), listed("start_indices"), listed("limit_indices"), listed("strides"));
  std::array<Shape, 3> columns;
  for (const Attribute& range : op.attribute("").items) {
    const std::vector<int64_t> numbers = joined(op.integers(range), std::array{1});
    if (numbers.size() != 3 && numbers.size() != 4)
      fail("a range must be start:limit or start:limit:stride");
    for (int i = 0; i < 3; ++i) columns[i].emplace_back(numbers[i]);
  }
  check_count("ranges", columns[0].size(), rank);
  return sliced(op.input(0), columns[0], columns[1], columns[2]);
}

Item real_dynamic_slice_op(Op& op) {
  const int rank = op.input(0).rank();
  const auto operands =
      transformed(std::array{1, 2, 3}, [&](int i) { return op.sizes_of(i, rank); });
  return sliced(op.input(0), operands[0], operands[1], operands[2]);
}

Item pad_op(Op& op) {
  const auto listed = [&](Key key) { return to_shape(op.integers(key, op.input(0).rank())); };
  return padded(op.input(0), op.scalar(1), listed({"edge_padding_low", "low"}),
                listed({"edge_padding_high", "high"}), listed({"interior_padding", "interior"}));
}

Item dynamic_pad_op(Op& op) {
  const auto operands = transformed(std::array{2, 3, 4},
                                    [&](int i) { return op.integers_of(i, op.input(0).rank()); });
  return padded(op.input(0), op.scalar(1), operands[0], operands[1], operands[2]);
}

/// The operands from `first` on, each moved so that a slice of `sizes` from there fits.
Index clamped_starts(const Op& op, int first, const Shape& sizes) {
  const Shape& whole = op.input(0).shape();
  check_count("start indices", op.count() - first, whole.size());
  check_count("the slice's sizes", sizes.size(), whole.size());
  return transformed(sequence(0, whole.size()), [&](int axis) -> Sym {
    const Value start = op.real(first + axis);
    if (start.rank() != 0 || !is_integer(start.dtype())) fail("a start index must be one integer");
    for (const Sym& margin : {sizes[axis], whole[axis] - sizes[axis]})
      op.graph().require_le(0, margin, fmt::format("the slice doesn't fit axis {}", axis));
    const Sym last = whole[axis] - sizes[axis];
    const Value bounded = map(start, [](Expr x) {
      return cast(
          minimum(maximum(x, 0), std::min<uint64_t>(Scalar::highest(x.dtype()).bits(), kMaxDim)),
          DType::I64);
    });
    const auto known = op.graph().statics().integers(start);
    return last == 0 ? 0
                     : min(known && is_signed_integer(start.dtype()) ? max(known->front(), 0)
                                                                     : bind_dim(bounded, "a start"),
                           last);
  });
}

Item dynamic_slice_op(Op& op) {
  const Shape sizes = to_shape(op.integers({"slice_sizes", "sizes"}));
  const Index starts = clamped_starts(op, 1, sizes);
  return each(op.input(0), [&](Value x) {
    return view(x, sizes, [&](const Index& i) {
      return transformed(sequence(0, x.rank()), [&](int axis) { return starts[axis] + i[axis]; });
    });
  });
}

Item dynamic_update_slice_op(Op& op) {
  const Index starts = clamped_starts(op, 2, op.input(1).shape());
  return each(op.input(0), op.input(1), [&](Value x, Value update) {
    return scatter(x, update, [&](const Index& i) {
      return transformed(sequence(0, x.rank()),
                         [&](int axis) { return GatherIndex(starts[axis] + i[axis]); });
    });
  });
}

Item dimension_size_op(Op& op) {
  return cast(
      dim_value(op.graph(), op.input(0).shape()[op.axis({"dimension", "dim"}, op.input(0).rank())]),
      DType::I32);
}

}  // namespace

Item padded(const Item& x, const Item& fill, const Shape& low, const Shape& high,
            const Shape& interior) {
  return each(x, fill, [&](Value part, Value value) {
    return pad_and_dilate(part, value, low, high, interior);
  });
}

Family shape_operators() {
  return {
      {"flow.tensor.dynamic_constant", constant_op},
      {"flow.tensor.constant", constant_op},
      {"stablehlo.broadcast", broadcast_op},
      {"stablehlo.broadcast_in_dim", broadcast_in_dim_op},
      {"stablehlo.concatenate", concatenate_op},
      {"stablehlo.constant", constant_op},
      {"stablehlo.dynamic_broadcast_in_dim", broadcast_in_dim_op},
      {"stablehlo.dynamic_iota", iota_op},
      {"stablehlo.dynamic_pad", dynamic_pad_op},
      {"stablehlo.dynamic_reshape", reshape_op},
      {"stablehlo.dynamic_slice", dynamic_slice_op},
      {"stablehlo.dynamic_update_slice", dynamic_update_slice_op},
      {"stablehlo.get_dimension_size", dimension_size_op},
      {"stablehlo.iota", iota_op},
      {"stablehlo.pad", pad_op},
      {"stablehlo.real_dynamic_slice", real_dynamic_slice_op},
      {"stablehlo.reshape", reshape_op},
      {"stablehlo.reverse", reverse_op},
      {"stablehlo.slice", slice_op},
      {"stablehlo.transpose", transpose_op},
      {"util.unfoldable_constant", constant_op},
  };
}

}  // namespace ingot::mlir
