#include "import/mlir/item.hpp"

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/text.hpp"

namespace ingot::mlir {

DType Item::dtype() const { return imag ? complex_type(real.dtype()) : real.dtype(); }

std::string Item::str() const {
  if (!real) return fmt::format("tuple<{}>", fmt::join(members, ", "));
  return fmt::format(
      "tensor<{}{}>",
      fmt::join(
          transformed(shape(), [](const Sym& x) { return x.is_constant() ? x.str() + "x" : "?x"; }),
          ""),
      dtype());
}

Item each(Item x, const std::function<Value(Value)>& change) {
  if (x.real) x.real = change(x.real);
  if (x.imag) x.imag = change(x.imag);
  for (Item& member : x.members) member = each(std::move(member), change);
  return x;
}

Item each(const Item& a, const Item& b, const std::function<Value(Value, Value)>& combine) {
  if (a.dtype() != b.dtype()) fail("{} and {} must have one element type", a, b);
  return {combine(a.real, b.real), a.imag ? combine(a.imag, b.imag) : Value()};
}

Values leaves_of(const Items& items) {
  Values leaves;
  for (const Item& x : items) each(x, [&](Value leaf) { return leaves.emplace_back(leaf); });
  return leaves;
}

Items with_leaves(const Items& like, const Values& leaves) {
  size_t next = 0;
  return transformed(
      like, [&](const Item& x) { return each(x, [&](Value) { return leaves.at(next++); }); });
}

Item with_shape(const Item& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const std::string why = fmt::format("the shapes {} and {} must be the same",
                                      shape_text(x.shape()), shape_text(shape));
  if (x.rank() != shape.size()) throw UserError(why);
  for (int axis = 0; axis < x.rank(); ++axis)
    x.real.graph().require_equal(x.shape()[axis], shape[axis], why);
  return each(x, [&](Value part) { return view(part, shape, std::identity()); });
}

Item conform(Item x, const Type& type) {
  if (type.kind == Type::Kind::Implied) return x;
  if (type.kind == Type::Kind::Unsupported)
    fail("the type {} is not supported", printable(type.text));
  const auto fits = [](const Sym& size, int64_t declared) {
    return declared < 0 || size.constant().value_or(declared) == declared;
  };
  const bool is_tensor = type.kind == Type::Kind::Tensor;
  if (is_tensor
          ? !x.real || x.dtype() != type.element || !std::ranges::equal(x.shape(), type.shape, fits)
          : x.real || x.members.size() != type.members.size())
    fail("a value is declared as {}, but is {}", printable(type.text), x);
  for (size_t i = 0; i < x.members.size(); ++i)
    x.members[i] = conform(x.members[i], type.members[i]);
  if (!is_tensor) return x;
  x.quantized = type.quantized;
  return with_shape(x, transformed(sequence(0, x.rank()), [&](int axis) {
                      return type.shape[axis] < 0 ? x.shape()[axis] : type.shape[axis];
                    }));
}

Item convert(const Item& x, DType type) {
  const Value real = cast(x.real, part_type(type));
  if (!is_complex(type)) return real;
  return {real,
          x.imag ? cast(x.imag, real.dtype()) : full(real.graph(), x.shape(), {real.dtype(), 0})};
}

Value interleaved(const Item& x) {
  return x.imag ? concat({unsqueeze(x.real, {-1}), unsqueeze(x.imag, {-1})}, -1) : x.real;
}

Item from_interleaved(Value parts) {
  return {squeeze(slice(parts, -1, 0, 1), {-1}), squeeze(slice(parts, -1, 1, 1), {-1})};
}

Item map_complex(const Items& operands,
                 const std::function<Complex(const std::vector<Complex>&)>& function) {
  const auto part = [&](Expr Complex::* which) {
    return map(leaves_of(operands), [&](const Exprs& e) {
      const auto numbers = transformed(sequence(0, operands.size()), [&](int i) {
        return Complex{cast(e[2 * i], DType::F64), cast(e[2 * i + 1], DType::F64)};
      });
      return cast(function(numbers).*which, e[0].dtype());
    });
  };
  return {part(&Complex::re), part(&Complex::im)};
}

Item bilinear(const Item& a, const Item& b, const std::function<Value(Value, Value)>& product) {
  if (!a.imag) return each(b, std::bind_front(product, a.real));
  if (!b.imag) return each(a, [&](Value part) { return product(part, b.real); });
  const Values products{product(a.real, b.real), product(a.imag, b.imag), product(a.real, b.imag),
                        product(a.imag, b.real)};
  return {products[0] - products[1], products[2] + products[3]};
}

Item conjugate(const Item& x) { return {x.real, x.imag ? -x.imag : Value()}; }

Item operator-(const Item& a, const Item& b) {
  return each(a, b, [](Value x, Value y) { return x - y; });
}

Item operator*(const Item& a, const Item& b) {
  return bilinear(a, b, [](Value x, Value y) { return x.dtype() == DType::Bool ? x & y : x * y; });
}

Item choose(Value condition, const Item& a, const Item& b) {
  return each(a, b, [&](Value x, Value y) { return where(condition, x, y); });
}

}  // namespace ingot::mlir
