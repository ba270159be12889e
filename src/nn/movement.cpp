// Operations that move elements or make them, and calls of users' code.
#include <fmt/ranges.h>

#include "graph/control.hpp"
#include "graph/custom_operator.hpp"
#include "nn/tracing.hpp"

namespace ingot::nn {
namespace {

/// With what is left of `total` in place of a -1.
Dims completed(Dims dims, const Sym& total) {
  const auto open = std::ranges::find(dims, Size(-1), &Dim::size);
  if (open == dims.end()) return dims;
  open->size = 1;
  open->size = Size(total) / Size(product(sizes_of(dims)));
  return dims;
}

/// `x` with its axes in the order of `like`'s tags, if it has those.
Value ordered_like(const Array& x, const Shape& like) {
  const Tags tags = like.tags();
  const bool by_tag = !contains(tags, "") && !contains(x.shape().tags(), "");
  if (x.shape().rank() != like.rank()) fail("their ranks differ");
  return value_of(by_tag ? transpose(x, {tags.begin(), tags.end()}) : x);
}

void require_inside(Value x, int axis, const Sym& first, const Sym& end) {
  const std::string why =
      fmt::format("the positions from {} up to {} are not all inside an axis of size {}", first,
                  end, x.dim(axis));
  x.graph().require_le(0, first, why);
  x.graph().require_le(end, x.dim(axis), why);
}

/// Null unless `x` is quantised blocks, and the part is whole ones.
Array slice_of_blocks(const Array& x, int axis, const Size& first, const Size& count) {
  const GgufType* type = x.state().blocks;
  if (!type) return {};
  const bool is_last = axis + 1 == x.shape().rank();
  const int elements = is_last ? type->elements : 1;
  const int bytes = is_last ? type->bytes : 1;
  if (first.expression() % elements != 0 || count.expression() % elements != 0) return {};
  const Array part =
      slice(x.state().bytes_of_blocks, axis, first / elements * bytes, count / elements * bytes);
  return in_blocks(part.tagged(x.shape().tags()), *type);
}

}  // namespace

Array range(const Dim& dim, const Size& first) {
  return operation("range", {}, [&] {
    return wrap(iota(current_trace().graph, sizes_of({dim}),
                     [&](const Index& i) { return first.expression() + i[0]; }),
                {dim.tag});
  });
}

Size to_size(const Operand& x) {
  return operation("to_size", {x}, [&] {
    if (!is_integer(x.array.dtype())) fail("it must be an integer");
    return Size(bind_dim(value_of(x.array), "a size or a position"));
  });
}

Array transpose(const Operand& x, const AxisList& order) {
  return operation("transpose", {x}, [&] {
    const Axes positions = positions_of(x.array.shape(), order);
    if (positions.size() != x.array.shape().rank()) fail("it takes each axis once");
    return wrap(ingot::transpose(value_of(x.array), positions),
                picked(x.array.shape().tags(), positions));
  });
}

Array reshape(const Operand& x, const Dims& dims) {
  return operation("reshape", {x}, [&] {
    const Value value = value_of(x.array);
    const Shape shape(value.dtype(), completed(dims, product(value.shape())));
    return wrap(ingot::reshape(value, sizes_of(shape.dims())), shape.tags());
  });
}

Array split(const Operand& x, const Axis& axis, const Dims& parts) {
  return operation("split", {x}, [&] {
    const Dims& dims = x.array.shape().dims();
    const int at = x.array.shape().position(axis);
    return reshape(x, joined(part(dims, 0, at), completed(parts, dims[at].size.expression()),
                             part(dims, at + 1)));
  });
}

Array merge(const Operand& x, const AxisList& axes, const std::string& tag) {
  return operation("merge", {x}, [&] {
    const Shape& shape = x.array.shape();
    const Axes merged = positions_of(shape, axes);
    if (merged.empty()) fail("it takes at least one axis");
    const Axes rest = other_axes(merged, shape.rank());
    const Axes before = part(rest, 0, std::ranges::min(merged));
    const Axes after = part(rest, before.size());
    const Axes order = joined(before, merged, after);
    const Dim whole(tag, Size(product(sizes_of(picked(shape.dims(), merged)))));
    return reshape(transpose(x, {order.begin(), order.end()}),
                   joined(picked(shape.dims(), before), Dims{whole}, picked(shape.dims(), after)));
  });
}

Array broadcast(const Operand& x, const Dims& dims) {
  return operation("broadcast", {x}, [&] {
    const Shape shape(x.array.dtype(), dims);
    return wrap(spread_over(x.array, dims), shape.tags());
  });
}

Array slice(const Operand& x, const Axis& axis, const Size& first, const Size& count,
            int64_t step) {
  return operation("slice", {x}, [&] {
    const int at = x.array.shape().position(axis);
    if (Array blocks = step == 1 ? slice_of_blocks(x.array, at, first, count) : Array())
      return blocks;
    const Value value = value_of(x.array);
    const Sym last = first.expression() + (count.expression() - 1) * step;
    if (step == 0) fail("its step is 0");
    if (count != 0)
      require_inside(value, at, step > 0 ? first.expression() : last,
                     (step > 0 ? last : first.expression()) + 1);
    return wrap(ingot::slice(value, at, first.expression(), count.expression(), step),
                x.array.shape().tags());
  });
}

Array concat(const Arrays& parts, const Axis& axis, std::source_location place) {
  return operation(
      "concat", transformed(parts, [&](const Array& x) { return Operand(x, place); }), [&] {
        if (parts.empty()) fail("it takes at least one array");
        const Shape& like = parts[0].shape();
        return wrap(
            ingot::concat(transformed(parts, [&](const Array& x) { return ordered_like(x, like); }),
                          like.position(axis)),
            like.tags());
      });
}

Array take(const Operand& x, const Axis& axis, const Operand& positions) {
  return operation("take", {x, positions}, [&] {
    const Tags tags = x.array.shape().tags();
    const int at = x.array.shape().position(axis);
    if (!is_integer(positions.array.dtype())) fail("the positions must be integers");
    if (const Array::State& own = x.array.state(); own.blocks && at + 1 < tags.size())
      return in_blocks(take(own.bytes_of_blocks.tagged(tags), at, positions), *own.blocks);
    return wrap(ingot::take(value_of(x.array), value_of(positions.array), at),
                joined(part(tags, 0, at), positions.array.shape().tags(), part(tags, at + 1)));
  });
}

Array update(const Operand& x, const Axis& axis, const Size& first, const Operand& values) {
  return operation("update", {x, values}, [&] {
    const Value old = value_of(x.array);
    const int at = x.array.shape().position(axis);
    if (common_type(old.dtype(), values.array.dtype()) != old.dtype() && !is_float(old.dtype()))
      fail("{} can't hold every {}; cast the values", old.dtype(), values.array.dtype());
    const Value given = ingot::cast(ordered_like(values.array, x.array.shape()), old.dtype());
    for (const int other : other_axes({at}, old.rank()))
      old.graph().require_equal(old.dim(other), given.dim(other), "their other axes differ");
    require_inside(old, at, first.expression(), first.expression() + given.dim(at));
    return wrap(scatter(old, given,
                        [&](Index i) {
                          i[at] += first.expression();
                          return std::vector<GatherIndex>(i.begin(), i.end());
                        }),
                x.array.shape().tags());
  });
}

std::shared_ptr<const CustomOperator> find_operator(const CustomOperators& operators,
                                                    std::string_view name) {
  const auto names = transformed(operators, [](const auto& x) { return x->name; });
  if (!contains(names, name))
    fail("there is no operator {} among: {}", quote(name),
         fmt::join(transformed(names, quote), ", "));
  return operators[std::ranges::find(names, name) - names.begin()];
}

Arrays call(const std::shared_ptr<const CustomOperator>& custom, const Arrays& inputs,
            const std::map<std::string, Tensor>& attributes, std::source_location place) {
  using Attribute = CustomOperator::Attribute;
  return operation(
      custom->name, transformed(inputs, [&](const Array& x) { return Operand(x, place); }), [&] {
        for (const auto& [name, value] : attributes) {
          const auto own = std::ranges::find(custom->attributes, name, &Attribute::name);
          if (own == custom->attributes.end()) fail("it has no attribute {}", quote(name));
          if (value.dtype() != own->dtype || value.shape().size() != (own->is_list ? 1 : 0))
            fail("the attribute {} must be {} of {}", quote(name),
                 own->is_list ? "a vector" : "a scalar", own->dtype);
        }
        const auto values = custom->attribute_values([&](const Attribute& x) {
          return attributes.contains(x.name) ? std::optional(attributes.at(x.name)) : std::nullopt;
        });
        return transformed(
            apply_custom(current_trace().graph, custom, transformed(inputs, value_of), values),
            [](Value x) { return wrap(x, Tags(x.rank())); });
      });
}

}  // namespace ingot::nn
