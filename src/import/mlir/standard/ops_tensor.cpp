// The tensor dialect.
#include <algorithm>

#include "base/complex.hpp"
#include "import/mlir/linalg/structured.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace tensors {
namespace {

/// The operands from `next` on are the sizes that the result's type leaves open.
Shape shape_with_operands(const Op& op, int next) {
  const Shape shape = transformed(op.result_type().shape, [&](int64_t size) {
    return size < 0 ? op.sizes_of(next++, 1)[0] : size;
  });
  check_count("operands", op.count(), next);
  return shape;
}

Item zeros(const Op& op, const Shape& shape) {
  const DType type = op.result_type().element;
  const Value part = full(op.graph(), shape, {part_type(type), 0});
  return {part, is_complex(type) ? part : Value()};
}

Item reshaped(const Item& x, const Shape& shape) {
  return each(x, [&](Value part) { return reshape(part, shape); });
}

Item splat_op(Op& op) {
  return each(op.scalar(0),
              [&](Value part) { return broadcast_to(part, shape_with_operands(op, 1)); });
}

Item from_elements_op(Op& op) {
  if (op.count() == 0) return reshaped(zeros(op, {0}), op.result_shape());
  op.scalar(0);
  const Items elements = op.uniform(op.count());
  const auto all = [&](Value Item::* part) {
    return concat(transformed(elements, [&](const Item& x) { return reshape(x.*part, {1}); }), 0);
  };
  return reshaped({all(&Item::real), elements[0].imag ? all(&Item::imag) : Value()},
                  op.result_shape());
}

Item dim_op(Op& op) {
  const Shape& shape = op.input(0).shape();
  const Value axis = index_operand(op, 1);
  const std::optional<Sym> known = formula_of(axis);
  if (!known || !known->is_constant()) return take(shape_value(op.graph(), shape), axis, 0);
  return dim_value(op.graph(), shape[checked_axes({known->constant_term()}, shape.size())[0]]);
}

/// The operands from `first` on, as a position in `data`. One that may be outside stays a Value,
/// which is checked as the model runs.
std::vector<GatherIndex> position_in(const Op& op, const Item& data, int first) {
  check_count("indices", op.count() - first, data.rank());
  const Value mask = op.scope().points().mask;
  return transformed(sequence(0, data.rank()), [&](int axis) -> GatherIndex {
    const Value x = index_operand(op, first + axis);
    const std::optional<Sym> known = formula_of(x);
    if (known && provably_le(0, *known) && provably_lt(*known, data.shape()[axis])) return *known;
    return mask ? where(mask, x, 0) : x;
  });
}

Item extract_op(Op& op) {
  const std::vector<GatherIndex> position = position_in(op, op.input(0), 1);
  Shape shape;
  for (int axis = 0; const GatherIndex& entry : position) {
    const auto* varying = std::get_if<Value>(&entry);
    ++axis;
    shape = broadcast_shapes(op.graph(), shape, (varying ? *varying : op.real(axis)).shape());
  }
  return each(op.input(0), [&](Value part) {
    return gather(part, shape, [&](const Index&) { return std::vector(position); });
  });
}

Item insert_op(Op& op) {
  return each(op.input(1), op.scalar(0), [&](Value data, Value element) {
    return scatter(data, element, [&](const Index&) { return position_in(op, data, 2); });
  });
}

struct Slice {
  /// The operands from `next` on complete its lists.
  Slice(const Op& op, const Shape& whole, int next)
      : offsets(mixed_list(op, "static_offsets", next)),
        sizes(mixed_list(op, "static_sizes", next)),
        strides(mixed_list(op, "static_strides", next)) {
    check_count("operands", op.count(), next);
    for (const Shape* list : {&offsets, &sizes, &strides})
      check_count("offsets, sizes and strides", list->size(), whole.size());
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      const std::string why =
          fmt::format("the slice leaves axis {} of {}", axis, shape_text(whole));
      op.graph().require_le(0, sizes[axis], why);
      for (const Sym& end : {offsets[axis], offsets[axis] + (sizes[axis] - 1) * strides[axis]}) {
        for (const Sym& excess : {-end, end + 1 - whole[axis]})
          op.graph().require_le(min(excess, sizes[axis]), 0, why);
      }
    }
  }

  Index operator()(const Index& i) const {
    return transformed(sequence(0, i.size()),
                       [&](int axis) { return offsets[axis] + i[axis] * strides[axis]; });
  }

  Shape offsets, sizes, strides;
};

/// Its type may leave out axes of size 1.
Item extract_slice_op(Op& op) {
  const Slice slice(op, op.input(0).shape(), 1);
  const std::vector<int64_t>& declared = op.result_type().shape;
  Shape kept;
  for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
    const bool has_spare = slice.sizes.size() - axis + kept.size() > declared.size();
    const bool is_left_out = has_spare && op.attribute("static_sizes").items[axis].text == "1" &&
                             (kept.size() >= declared.size() || declared[kept.size()] != 1);
    if (!is_left_out) kept.push_back(slice.sizes[axis]);
  }
  return reshaped(each(op.input(0), [&](Value x) { return view(x, slice.sizes, slice); }), kept);
}

Item insert_slice_op(Op& op) {
  const Slice slice(op, op.input(1).shape(), 2);
  return each(op.input(1), reshaped(op.input(0), slice.sizes), [&](Value data, Value piece) {
    return scatter(data, piece,
                   [&](const Index& i) { return joined(std::vector<GatherIndex>(), slice(i)); });
  });
}

/// Runs of the axes below `rank`, in order. Without any, all sizes are 1.
std::vector<Axes> groups_of(const Op& op, int rank) {
  const auto groups = transformed(op.attribute("reassociation").items, [&](const Attribute& x) {
    return checked_axes(op.integers(x), rank);
  });
  Axes all;
  for (const Axes& group : groups) all = joined(all, group);
  if (!groups.empty() && all != sequence(0, rank))
    fail("its groups must hold each of {} axes, in order", rank);
  return groups;
}

Item collapse_op(Op& op) {
  const Item& x = op.input(0);
  return reshaped(x, transformed(groups_of(op, x.rank()), [&](const Axes& group) {
                    return product(picked(x.shape(), group));
                  }));
}

Item expand_op(Op& op) {
  const Item& x = op.input(0);
  int next = 1;
  Shape shape = op.find("static_output_shape") ? mixed_list(op, "static_output_shape", next)
                                               : op.result_shape();
  const std::vector<Axes> groups = groups_of(op, shape.size());
  check_count("groups", groups.size(), x.rank());
  for (const Sym& size : shape) op.graph().require_le(0, size, "a size must not be negative");
  // Each axis is split alone, also where its size is only required to be that product.
  const Item fitted = with_shape(
      x, transformed(groups, [&](const Axes& group) { return product(picked(shape, group)); }));
  return reshaped(fitted, shape);
}

Item concat_op(Op& op) {
  const int axis = op.axis("dim", op.input(0).rank());
  const auto all = [&](Value Item::* part) {
    return concat(transformed(sequence(0, op.count()),
                              [&](int i) {
                                if (op.input(i).dtype() != op.input(0).dtype())
                                  fail("its operands must have one element type");
                                return op.input(i).*part;
                              }),
                  axis);
  };
  return {all(&Item::real), op.input(0).imag ? all(&Item::imag) : Value()};
}

/// What the region gives for each index of `shape`.
Item generated(const Op& op, const Shape& shape) {
  const LoopNest nest(op.graph(), shape);
  Structured loops{shape};
  for (const Sym& counter : nest.counters())
    loops.inputs.push_back({broadcast_to(nest.evaluate(counter), shape), nest.counters()});
  loops.outputs = {{zeros(op, shape), nest.counters()}};
  return run_body(op, loops)[0];
}

Item pad_op(Op& op) {
  const Item& x = op.input(0);
  int next = 1;
  const Shape low = mixed_list(op, "static_low", next);
  const Shape high = mixed_list(op, "static_high", next);
  for (const Shape* list : {&low, &high}) check_count("paddings", list->size(), x.rank());
  const Shape shape = transformed(sequence(0, x.rank()), [&](int axis) {
    const Sym size = low[axis] + x.shape()[axis] + high[axis];
    op.graph().require_le(0, size, "the padding leaves a negative size");
    return size;
  });
  return each(x, generated(op, shape), [&](Value part, Value fill) {
    if (const std::optional<Scalar> same = filling_of(fill)) return pad(part, low, high, *same);
    const Value is_inside =
        pad(full(op.graph(), x.shape(), {DType::Bool, true}), low, high, {DType::Bool, false});
    return where(is_inside, pad(part, low, high, {part.dtype(), 0}), fill);
  });
}

Item reshape_op(Op& op) {
  return reshaped(op.input(0), op.sizes_of(1, op.result_type().shape.size()));
}

}  // namespace
}  // namespace tensors

Family tensor_operators() {
  using namespace tensors;
  return {
      {"tensor.cast", [](Op& op) { return op.uniform(1)[0]; }},
      {"tensor.collapse_shape", collapse_op},
      {"tensor.concat", tensors::concat_op},
      {"tensor.dim", dim_op},
      {"tensor.empty", [](Op& op) { return tensors::zeros(op, shape_with_operands(op, 0)); }},
      {"tensor.expand_shape", expand_op},
      {"tensor.extract", extract_op},
      {"tensor.extract_slice", extract_slice_op},
      {"tensor.from_elements", from_elements_op},
      {"tensor.generate", [](Op& op) { return generated(op, shape_with_operands(op, 0)); }},
      {"tensor.insert", insert_op},
      {"tensor.insert_slice", insert_slice_op},
      {"tensor.pad", tensors::pad_op},
      {"tensor.rank", [](Op& op) { return Item(dim_value(op.graph(), op.input(0).rank())); }},
      {"tensor.reshape", tensors::reshape_op},
      {"tensor.splat", splat_op},
  };
}

}  // namespace ingot::mlir
