// What a value of MLIR is in the graph.
#pragma once

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "import/mlir/syntax.hpp"
#include "ops/complex_math.hpp"

namespace ingot::mlir {

/// A tensor, with `imag` if it is complex; or without `real`, a tuple.
struct Item {
  Item(Value real = {}, Value imag = {}) : real(real), imag(imag) {}

  const Shape& shape() const { return real.shape(); }
  int rank() const { return real.rank(); }
  DType dtype() const;
  std::string str() const;

  Value real;
  Value imag;
  std::vector<Item> members;
  /// From the type that it was last declared with.
  std::shared_ptr<const QuantizedType> quantized;
};
using Items = std::vector<Item>;

/// Applies `change` to each part of a tensor, or to each value in a tuple.
Item each(Item x, const std::function<Value(Value)>& change);
/// The same for the parts of two tensors of one type.
Item each(const Item& a, const Item& b, const std::function<Value(Value, Value)>& combine);

Values leaves_of(const Items& items);
Items with_leaves(const Items& like, const Values& leaves);

/// `x` under a shape that is required to be its own.
Item with_shape(const Item& x, const Shape& shape);
/// `x` under the sizes that `type` fixes. It is a UserError if it has another type.
Item conform(Item x, const Type& type);

/// A complex number gives its real part.
Item convert(const Item& x, DType type);
/// Between a complex tensor and floats whose last axis holds the two parts.
Value interleaved(const Item& x);
Item from_interleaved(Value parts);

/// Applies `function` to the elements of complex tensors. It computes in float64.
Item map_complex(const Items& operands,
                 const std::function<Complex(const std::vector<Complex>&)>& function);

/// Extends a product of reals to complex tensors.
Item bilinear(const Item& a, const Item& b, const std::function<Value(Value, Value)>& product);
Item conjugate(const Item& x);
Item operator-(const Item& a, const Item& b);
Item operator*(const Item& a, const Item& b);
Item choose(Value condition, const Item& a, const Item& b);

}  // namespace ingot::mlir
