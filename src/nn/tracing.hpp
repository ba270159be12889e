// How arrays stand for the values of a graph.
#pragma once

#include <map>

#include "base/check.hpp"
#include "base/gguf_types.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ingot/nn/platform.hpp"

namespace ingot::nn {

using Sizes = ingot::Shape;

struct Trace::State {
  Graph graph;
  std::vector<Shape> outputs;
  std::map<std::string, Value> weights;
  /// The next values of arguments, by position.
  std::map<int, Value> assigned;
  /// Of the operations that are running, which may be made of others.
  int depth = 0;
};

/// A value of a trace, or else a constant, a weight or quantised blocks.
struct Array::State {
  Shape shape;
  std::shared_ptr<const Trace::State> trace;
  Value value;
  std::optional<Tensor> elements;
  std::string weight;
  /// Of a constant or a weight.
  std::optional<int> sharded_axis;
  const GgufType* blocks = nullptr;
  Array bytes_of_blocks;
};

struct Place {
  std::string file;
  int line;
};

/// For a language whose lines C++ can't tell.
void set_locator(std::function<Place()> locate);

/// The one that this thread is making. A UserError if there is none.
Trace::State& current_trace();

Value value_of(const Array& x);
/// An axis whose tag an earlier one has gets none.
Array wrap(Value value, Tags tags);
/// The float32 array that some bytes hold, whose last axis is whole blocks.
Array in_blocks(const Array& bytes, const GgufType& type);
Sizes sizes_of(const Dims& dims);
Axes positions_of(const Shape& shape, const AxisList& axes);

/// Names the user's line in the new nodes, and in an error also the operands' shapes.
void in_operation(std::string_view name, const std::vector<Operand>& operands,
                  const std::function<void()>& build);

template <typename Build>
auto operation(std::string_view name, const std::vector<Operand>& operands, const Build& build) {
  std::optional<decltype(build())> result;
  in_operation(name, operands, [&] { result.emplace(build()); });
  return std::move(*result);
}

/// `x` with the axes of `dims`, by tag if both have all theirs and otherwise from the right.
Value spread_over(const Array& x, const Dims& dims);
/// The type that operands of these two are computed in.
DType common_type(DType a, DType b);

}  // namespace ingot::nn
