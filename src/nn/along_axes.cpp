// Reductions and products.
#include "nn/tracing.hpp"
#include "ops/composites.hpp"

namespace ingot::nn {
namespace {

Array reduced(std::string_view name, const Operand& x, const AxisList& axes,
              const std::function<Value(Value, const Axes&)>& fold) {
  return operation(name, {x}, [&] {
    const Shape& shape = x.array.shape();
    const Axes positions = axes.empty() ? sequence(0, shape.rank()) : positions_of(shape, axes);
    return wrap(fold(value_of(x.array), positions),
                picked(shape.tags(), other_axes(positions, shape.rank())));
  });
}

Array along(std::string_view name, const Operand& x, const Axis& axis,
            const std::function<Value(Value, int)>& compute) {
  return operation(name, {x}, [&] {
    return wrap(compute(value_of(x.array), x.array.shape().position(axis)), x.array.shape().tags());
  });
}

/// Booleans and narrower integers are summed in int64, as in PyTorch.
Value countable(Value x) {
  return is_float(x.dtype()) || size_of(x.dtype()) == 8 ? x : ingot::cast(x, DType::I64);
}

}  // namespace

Array sum(const Operand& x, const AxisList& axes) {
  return reduced("sum", x, axes,
                 [](Value y, const Axes& over) { return ingot::sum(countable(y), over); });
}

Array mean(const Operand& x, const AxisList& axes) {
  return reduced("mean", x, axes, [](Value y, const Axes& over) {
    return ingot::mean(is_float(y.dtype()) ? y : ingot::cast(y, DType::F32), over);
  });
}

Array max(const Operand& x, const AxisList& axes) {
  return reduced("max", x, axes,
                 [](Value y, const Axes& over) { return reduce(y, ScalarOp::Max, over); });
}

Array min(const Operand& x, const AxisList& axes) {
  return reduced("min", x, axes,
                 [](Value y, const Axes& over) { return reduce(y, ScalarOp::Min, over); });
}

Array argmax(const Operand& x, const Axis& axis) {
  return reduced("argmax", x, {axis}, [](Value y, const Axes& over) {
    return arg_extreme(y, ScalarOp::Max, over[0], false);
  });
}

Array softmax(const Operand& x, const Axis& axis) {
  return along("softmax", x, axis, ingot::softmax);
}
Array log_softmax(const Operand& x, const Axis& axis) {
  return along("log_softmax", x, axis, ingot::log_softmax);
}

Array cumsum(const Operand& x, const Axis& axis) {
  return along("cumsum", x, axis,
               [](Value y, int over) { return cumulative(countable(y), ScalarOp::Add, over); });
}

Array top_positions(const Operand& x, const Axis& axis, const Size& count) {
  return along("top_positions", x, axis, [&](Value y, int over) {
    y.graph().require_le(count.expression(), y.dim(over),
                         fmt::format("the axis has fewer than {} elements", count));
    return argsort(y, over, count.expression(), true);
  });
}

Array dot(const Operand& a, const Operand& b, const Tags& summed) {
  return operation("dot", {a, b}, [&] {
    const Shape& left = a.array.shape();
    const Shape& right = b.array.shape();
    AxisList shared;
    for (const std::string& tag : left.tags()) {
      if (right.has(tag) && !contains(summed, tag)) shared.emplace_back(tag);
    }
    const AxisList inner(summed.begin(), summed.end());
    Graph& graph = current_trace().graph;
    for (const Axis& axis : joined(shared, inner))
      graph.require_equal(
          left[axis].expression(), right[axis].expression(),
          fmt::format("the axis {} has two sizes", quote(std::get<std::string>(axis))));

    const Axes batch = positions_of(left, shared);
    const Axes rows = other_axes(positions_of(left, joined(shared, inner)), left.rank());
    const Axes matched = positions_of(right, joined(shared, inner));
    const Axes columns = other_axes(matched, right.rank());
    const DType type = common_type(left.dtype(), right.dtype());
    const Value product = contract(
        ingot::transpose(value_of(cast(a, type)), joined(batch, rows, positions_of(left, inner))),
        ingot::transpose(value_of(cast(b, type)), joined(matched, columns)), batch.size(),
        inner.size());
    const Axes kept = joined(batch, rows);
    Axes order = sequence(0, product.rank());
    std::ranges::sort(order.begin(), order.begin() + kept.size(), {},
                      [&](int i) { return kept[i]; });
    return wrap(ingot::transpose(product, order),
                picked(joined(picked(left.tags(), kept), picked(right.tags(), columns)), order));
  });
}

Array matmul(const Operand& a, const Operand& b) {
  return operation("matmul", {a, b}, [&] {
    const DType type = common_type(a.array.dtype(), b.array.dtype());
    const Value product = ingot::matmul(value_of(cast(a, type)), value_of(cast(b, type)));
    Tags tags = a.array.shape().tags();
    tags.pop_back();
    if (b.array.shape().rank() > 1) tags.push_back(b.array.shape().tags().back());
    return wrap(product, joined(Tags(product.rank() - tags.size()), tags));
  });
}

}  // namespace ingot::nn
