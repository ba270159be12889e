// Operations on each element, and the rules by which their operands meet.
#include <fmt/ranges.h>

#include <numbers>

#include "nn/tracing.hpp"
#include "ops/activations.hpp"

namespace ingot::nn {
namespace {

bool has_all_tags(const Dims& dims) {
  return std::ranges::none_of(dims, &std::string::empty, &Dim::tag);
}

/// For each of its own axes, the one of `dims` that it runs along.
Axes places_among(const Shape& own, const Dims& dims) {
  if (own.rank() > dims.size()) fail("{} has too many axes", own);
  const bool by_tag = has_all_tags(own.dims()) && has_all_tags(dims);
  return transformed(sequence(0, own.rank()), [&](int axis) -> int {
    const std::string& tag = own.dims()[axis].tag;
    const size_t tagged = std::ranges::find(dims, tag, &Dim::tag) - dims.begin();
    if (by_tag && tagged == dims.size())
      fail("only one has the axis {}; broadcast the other first", quote(tag));
    const size_t place = by_tag ? tagged : dims.size() - own.rank() + axis;
    if (!tag.empty() && place != tagged && (tagged < dims.size() || !dims[place].tag.empty()))
      fail("the axis {} doesn't line up from the right; give every axis a tag", quote(tag));
    return place;
  });
}

/// The axes of the first operand of the highest rank, with the sizes and tags that the others add.
Dims common_dims(const Arrays& arrays) {
  Dims dims =
      std::ranges::max(arrays, {}, [](const Array& x) { return x.shape().rank(); }).shape().dims();
  for (const Array& x : arrays) {
    for (size_t axis = 0; const int place : places_among(x.shape(), dims)) {
      const Dim& own = x.shape().dims()[axis++];
      if (dims[place].size == 1) dims[place].size = own.size;
      if (dims[place].tag.empty()) dims[place].tag = own.tag;
    }
  }
  return dims;
}

Scalar as_scalar(const Operand& x, DType type) {
  if (const double* real = std::get_if<double>(&x.number)) {
    if (!is_float(type)) fail("{} is a float, and the array is {}; cast it first", *real, type);
    return {type, *real};
  }
  if (!std::holds_alternative<int64_t>(x.number)) fail("an array is missing");
  const int64_t whole = std::get<int64_t>(x.number);
  if (!is_float(type) &&
      (Scalar(type, whole).to_int() != whole || (whole < 0 && !is_signed_integer(type))))
    fail("{} doesn't fit {}", whole, type);
  return {type, whole};
}

/// Of integers and booleans.
bool holds_all_of(DType type, DType other) {
  if (is_float(type) || is_float(other)) return false;
  return type == other || (bit_width(type) > bit_width(other) &&
                           (is_signed_integer(type) || !is_signed_integer(other)));
}

Array in_float32(std::string_view name, const Operand& x, const std::function<Expr(Expr)>& body) {
  return operation(name, {x}, [&] {
    return wrap(ingot::cast(map(widen(value_of(x.array)), body), x.array.dtype()),
                x.array.shape().tags());
  });
}

}  // namespace

Value spread_over(const Array& x, const Dims& dims) {
  const Value value = value_of(x);
  const Axes places = places_among(x.shape(), dims);
  const Sizes sizes = sizes_of(dims);
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Sym& size = sizes[places[axis]];
    if (value.dim(axis) == 1 || value.dim(axis) == size) continue;
    const std::string& tag = dims[places[axis]].tag;
    value.graph().require_equal(value.dim(axis), size,
                                fmt::format("the axis {} has both the size {} and {}",
                                            tag.empty() ? std::to_string(places[axis]) : quote(tag),
                                            size, value.dim(axis)));
  }
  return view(value, sizes, [&](const Index& i) {
    return transformed(sequence(0, value.rank()),
                       [&](int axis) { return value.dim(axis) == 1 ? 0 : i[places[axis]]; });
  });
}

DType common_type(DType a, DType b) {
  if (a == b) return a;
  if (is_float(a) && is_float(b))
    return size_of(a) == size_of(b) ? DType::F32 : size_of(a) > size_of(b) ? a : b;
  for (const DType type : {a, b, DType::I16, DType::I32, DType::I64}) {
    if (holds_all_of(type, a) && holds_all_of(type, b)) return type;
  }
  fail("the types {} and {} differ; cast one", a, b);
}

Array apply(std::string_view name, const std::vector<Operand>& operands) {
  return operation(name, operands, [&] {
    const auto row = std::ranges::find(all_scalar_ops(), name, &ScalarOpInfo::name);
    if (row == all_scalar_ops().end() || row->op == ScalarOp::Cast || row->op == ScalarOp::Bitcast)
      fail("there is no such operation");
    if (operands.size() != row->arity) fail("it takes {} operands", row->arity);

    const size_t first_value = row->op == ScalarOp::Select ? 1 : 0;
    Arrays arrays;
    std::optional<DType> type;
    bool has_real = false;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Array& x = operands[i].array;
      has_real |= std::holds_alternative<double>(operands[i].number);
      if (x) arrays.push_back(x);
      if (x && i >= first_value) type = common_type(type.value_or(x.dtype()), x.dtype());
    }
    if (arrays.empty()) fail("one operand must be an array");
    const DType common = type.value_or(has_real ? DType::F32 : DType::I64);
    const Dims dims = common_dims(arrays);

    Values values;
    for (const Operand& x : operands) {
      const bool is_condition = values.size() < first_value;
      // Cast before it is spread, so that a weight's cast is done once.
      values.push_back(x.array ? spread_over(is_condition ? x.array : cast(x, common), dims)
                               : full(current_trace().graph, sizes_of(dims),
                                      as_scalar(x, is_condition ? DType::Bool : common)));
    }
    const DType result = result_type(row->op, transformed(values, std::mem_fn(&Value::dtype)));
    return wrap(Value::apply(row->op, result, values), Shape(result, dims).tags());
  });
}

Array cast(const Operand& x, DType dtype) {
  return operation("cast", {x}, [&] {
    if (is_complex(dtype)) fail("complex numbers can't be traced");
    return wrap(ingot::cast(value_of(x.array), dtype), x.array.shape().tags());
  });
}

Array sigmoid(const Operand& x) { return in_float32("sigmoid", x, ingot::sigmoid<Expr>); }
Array silu(const Operand& x) {
  return in_float32("silu", x, [](Expr y) { return y / (1 + ingot::exp(-y)); });
}

Array gelu(const Operand& x, bool by_tanh) {
  return in_float32("gelu", x, by_tanh ? fast_gelu<Expr> : exact_gelu<Expr>);
}

}  // namespace ingot::nn
