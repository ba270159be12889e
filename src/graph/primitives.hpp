// The primitives of the graph IR. Every operator of every format is built from these.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar.hpp"
#include "base/shape.hpp"
#include "graph/expr.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

class Graph;

namespace prim {

struct Input {
  int position;
  TensorType type;

  bool operator==(const Input&) const = default;
};

struct Constant {
  Tensor tensor;

  /// Small constants are compared by value, large ones by address.
  bool operator==(const Constant& other) const;
};

/// out[i...] = `value`, an int64 expression of `index_variables(shape)` and of dimensions. With no
/// axes, it makes a dimension a value.
struct Iota {
  Shape shape;
  Sym value;

  bool operator==(const Iota&) const = default;
};

/// out[i...] = function(operand0[i...], operand1[i...]...). The operands have one shape.
struct Map {
  ScalarFunction function;

  bool operator==(const Map&) const = default;
};

/// Folds away the last `rank` axes of all operands together, in any order. The combiner takes one
/// accumulator for each operand, then one element of each.
struct Reduce {
  int rank;
  ScalarFunction combiner;
  std::vector<Scalar> identity;

  bool operator==(const Reduce&) const = default;
};

/// out[b..., m..., n...] = sum over k... of lhs[b..., m..., k...] * rhs[b..., k..., n...].
struct Contract {
  int batch_rank;
  int reduce_rank;
  /// Not 0 once rhs is a view of panels that hold this many consecutive n, the last padded.
  int panel_width = 0;

  bool operator==(const Contract&) const = default;
};

/// out[i...] = operand[index...], where `index` is in terms of `index_variables(shape)`.
struct View {
  Shape shape;
  Index index;
  /// The result where `index` is outside the operand. Without one, it never is.
  std::optional<Scalar> fill = std::nullopt;
  /// The elements are to be copied to memory in this order, rather than read through the view.
  bool stored = false;

  bool operator==(const View&) const = default;
};

struct Concat {
  int axis;

  bool operator==(const Concat&) const = default;
};

/// Like a view of the first operand, but along the axes that `index` leaves empty the positions
/// come from the further operands, which are int64 and have the result's shape. A position outside
/// the data is an error.
struct Gather {
  std::vector<std::optional<Sym>> index;

  bool operator==(const Gather&) const = default;
};

/// A composite: a named operation that carries its own decomposition.
struct Call {
  using Attributes = std::map<std::string, std::vector<Sym>>;

  std::string name;
  Attributes attributes;
  std::shared_ptr<const Graph> body;

  bool operator==(const Call&) const = default;
};

}  // namespace prim

using Primitive = std::variant<prim::Input, prim::Constant, prim::Iota, prim::Map, prim::Reduce,
                               prim::Contract, prim::View, prim::Concat, prim::Gather, prim::Call>;

}  // namespace ingot
