// A NumPy-like builder over the primitives. Each function adds nodes to its operands' graph.
//
// Negative axes count from the end. A misuse is a UserError; sizes that must be equal but can't be
// proved so become requirements of the graph.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// The axis as a number from 0 to `rank` - 1.
int normalize_axis(int64_t axis, int rank);
/// The same for several, which must be distinct.
Axes normalize_axes(const Axes& axes, int rank);

// Sources.

Value constant(Graph& graph, Tensor tensor);
Value constant(Graph& graph, Scalar value);
/// A constant in place of `x`, if that can be computed now.
Value folded(Value x);
Value full(Graph& graph, const Shape& shape, Scalar value);
/// An int64 tensor whose elements are an expression of their index.
Value iota(Graph& graph, const Shape& shape, const std::function<Sym(const Index&)>& element);
/// An int64 tensor that counts along `axis`.
Value iota(Graph& graph, const Shape& shape, int axis);
/// An int64 of rank 0.
Value dim_value(Graph& graph, const Sym& size);
/// An int64 vector.
Value shape_value(Graph& graph, const Shape& sizes);

// Element by element. See also the operators in arithmetic.hpp.

/// Broadcasts the operands together, and applies `body` to their elements.
Value map(const Values& operands, const std::function<Expr(const Exprs&)>& body);
Value map(Value x, const std::function<Expr(Expr)>& body);

/// Narrow floats as float32, and other types as they are.
Value widen(Value x);

// Movement.

/// out[i] = x[source(i)]. Without `fill`, the caller makes sure that this is inside `x`.
Value view(Value x, const Shape& shape, const std::function<Index(const Index&)>& source,
           std::optional<Scalar> fill = std::nullopt);
/// A copy of `x` that lies in memory in row-major order.
Value stored(Value x);

Value reshape(Value x, const Shape& shape);
/// Axis i of the result is axis `permutation[i]` of `x`.
Value transpose(Value x, const Axes& permutation);
Value move_axis(Value x, int from, int to);
/// `axes` are those of the result.
Value unsqueeze(Value x, const Axes& axes);
/// `x` with axes of size 1 at the end, up to `rank`.
Value with_trailing_axes(Value x, int rank);
Value squeeze(Value x, const Axes& axes);

/// A size that turns out to be 1 when the model runs stretches too.
Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b);
Value broadcast_to(Value x, const Shape& shape);
Values broadcast_together(const Values& values);

/// `count` elements along `axis`, from `start`. The caller makes sure that they exist.
Value slice(Value x, int axis, const Sym& start, const Sym& count, int64_t step = 1);
/// One amount for each axis. A negative one crops.
Value pad(Value x, const Shape& before, const Shape& after, Scalar fill);
Value concat(const Values& parts, int axis);

/// What selects the position along one axis of a gather's data.
using GatherIndex = std::variant<Sym, Value>;
/// out[i] = data[source(i)]. Each Value that `source` returns holds integers, and is broadcast to
/// `shape`. A position outside the data is an error when the model runs.
Value gather(Value data, const Shape& shape,
             const std::function<std::vector<GatherIndex>(const Index&)>& source);
/// A gather's or a scatter's `index`, and its operands of positions.
std::pair<std::vector<std::optional<Sym>>, Values> split_index(
    const std::vector<GatherIndex>& entries, const Shape& shape);
/// As numpy.take, but a negative index is out of range.
Value take(Value data, Value indices, int axis);

// Reductions. Narrow floats are accumulated in float32.

using Combiner = std::function<Exprs(const Exprs& a, const Exprs& b)>;
/// `combine` must be associative and commutative.
Values reduce(const Values& operands, const Axes& axes, const std::vector<Scalar>& identity,
              const Combiner& combine, bool keep_dims = false);
/// `op` is Add, Mul, Min, Max, And or Or.
Scalar identity_of(ScalarOp op, DType type);
Value reduce(Value x, ScalarOp op, const Axes& axes, bool keep_dims = false);
Value sum(Value x, const Axes& axes, bool keep_dims = false);
Value mean(Value x, const Axes& axes, bool keep_dims = false);
/// The int64 position of the extreme (`op` is Min or Max). NaN counts as the most extreme.
Value arg_extreme(Value x, ScalarOp op, int axis, bool last_of_equals, bool keep_dims = false);

// In order.

/// The reductions of all prefixes along an axis, each with its last element.
Value cumulative(Value x, ScalarOp op, int axis);

/// Whether the element with the keys `a` goes before that with `b`.
using Comparison = std::function<Expr(const Exprs& a, const Exprs& b)>;
/// The int64 positions of the first `count` elements along an axis, in a stable sort.
Value sort_order(const Values& keys, int axis, const Sym& count, const Comparison& before);
/// The same by value. NaN counts as the largest.
Value argsort(Value x, int axis, const Sym& count, bool descending);

/// `data`, but out[target(i)] is replaced by updates[i], or combined with it by `op`, in row-major
/// order. The caller makes sure that each Sym is inside the data, and a Value outside is an error.
Value scatter(Value data, Value updates,
              const std::function<std::vector<GatherIndex>(const Index&)>& target,
              std::optional<ScalarOp> op = std::nullopt);

/// The row-major positions of the true elements: an int64 vector whose size is a new dimension.
Value true_positions(Value mask);

// Contractions.

/// See prim::Contract.
Value contract(Value lhs, Value rhs, int batch_rank, int reduce_rank);
/// As numpy.matmul.
Value matmul(Value a, Value b);

}  // namespace ingot
