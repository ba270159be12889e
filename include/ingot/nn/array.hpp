// Arrays that stand for values while a function is traced, and the operations on them.
//
// Operands whose axes all have tags are lined up by those, and others from the right, as in NumPy.
// Floats of two types are computed in the wider, and integers in a type that holds both. A mistake
// is a UserError with the operands' shapes and the caller's line.
#pragma once

#include <source_location>
#include <string_view>

#include "ingot/compile.hpp"
#include "ingot/nn/shape.hpp"

namespace ingot::nn {

class Array {
 public:
  struct State;

  /// None, as for a layer without a bias.
  Array() = default;
  explicit Array(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  explicit operator bool() const { return state_ != nullptr; }
  const Shape& shape() const;
  DType dtype() const { return shape().dtype(); }
  const Size& operator[](const Axis& axis) const { return shape()[axis]; }
  /// See Shape::tagged.
  Array tagged(const Tags& tags,
               std::source_location place = std::source_location::current()) const;

  /// Opaque, but to Ingot itself.
  const State& state() const;

 private:
  std::shared_ptr<const State> state_;
};

using Arrays = std::vector<Array>;

/// An array, or a number that takes the type of the other operands. It knows where it was written.
struct Operand {
  Operand(Array array, std::source_location place = std::source_location::current())
      : array(std::move(array)), place(place) {}
  Operand(std::floating_point auto number,
          std::source_location place = std::source_location::current())
      : number(static_cast<double>(number)), place(place) {}
  Operand(std::integral auto number, std::source_location place = std::source_location::current())
      : number(static_cast<int64_t>(number)), place(place) {}

  Array array;
  std::variant<std::monostate, int64_t, double> number;
  std::source_location place;
};

// Sources. The first two may be made before a trace, and kept in layers.

/// Its value comes from a store, under this name.
Array weight(const std::string& name, const Shape& shape);
/// Keeps a copy.
Array constant(const Tensor& tensor);
/// The int64 numbers from `first` on.
Array range(const Dim& dim, const Size& first = 0);
/// An integer with one element, which must not be negative.
Size to_size(const Operand& x);

// Element by element.

/// A scalar operation by its name: add, sub, mul, div, fmod, neg, abs, min, max, pow, floor, sqrt,
/// exp, log, erf, sin, cos, tanh, equal, less, and, not, select and so on.
Array apply(std::string_view operation, const std::vector<Operand>& operands);
Array cast(const Operand& x, DType dtype);

inline Array operator+(const Operand& a, const Operand& b) { return apply("add", {a, b}); }
inline Array operator-(const Operand& a, const Operand& b) { return apply("sub", {a, b}); }
inline Array operator*(const Operand& a, const Operand& b) { return apply("mul", {a, b}); }
inline Array operator/(const Operand& a, const Operand& b) { return apply("div", {a, b}); }
inline Array operator-(const Operand& x) { return apply("neg", {x}); }
inline Array operator<(const Operand& a, const Operand& b) { return apply("less", {a, b}); }
inline Array operator>(const Operand& a, const Operand& b) { return b < a; }
inline Array operator<=(const Operand& a, const Operand& b) { return apply("less_equal", {a, b}); }
inline Array operator>=(const Operand& a, const Operand& b) { return b <= a; }
inline Array equal(const Operand& a, const Operand& b) { return apply("equal", {a, b}); }
inline Array minimum(const Operand& a, const Operand& b) { return apply("min", {a, b}); }
inline Array maximum(const Operand& a, const Operand& b) { return apply("max", {a, b}); }
inline Array where(const Operand& condition, const Operand& a, const Operand& b) {
  return apply("select", {condition, a, b});
}
inline Array exp(const Operand& x) { return apply("exp", {x}); }
inline Array log(const Operand& x) { return apply("log", {x}); }
inline Array sqrt(const Operand& x) { return apply("sqrt", {x}); }
inline Array tanh(const Operand& x) { return apply("tanh", {x}); }
inline Array relu(const Operand& x) { return maximum(x, 0); }
Array sigmoid(const Operand& x);
Array silu(const Operand& x);
Array gelu(const Operand& x, bool by_tanh = false);

// Along axes, which the reductions leave out. No axes stand for all. Sums of booleans and
// narrower integers are int64, and their means float32.

using AxisList = std::vector<Axis>;

Array sum(const Operand& x, const AxisList& axes = {});
Array mean(const Operand& x, const AxisList& axes = {});
Array max(const Operand& x, const AxisList& axes = {});
Array min(const Operand& x, const AxisList& axes = {});
Array argmax(const Operand& x, const Axis& axis);
Array softmax(const Operand& x, const Axis& axis);
Array log_softmax(const Operand& x, const Axis& axis);
Array cumsum(const Operand& x, const Axis& axis);
/// The positions of the `count` largest, the largest first.
Array top_positions(const Operand& x, const Axis& axis, const Size& count);

/// Sums over the axes with these tags, and matches the others that both have. The result has the
/// axes that are left of `a`, and then those of `b`.
Array dot(const Operand& a, const Operand& b, const Tags& summed);
/// By position, as in NumPy.
Array matmul(const Operand& a, const Operand& b);

// Movement.

Array transpose(const Operand& x, const AxisList& order);
/// One size may be -1, for what is left.
Array split(const Operand& x, const Axis& axis, const Dims& parts);
/// The merged axis stands where the first of them stood.
Array merge(const Operand& x, const AxisList& axes, const std::string& tag);
/// One size may be -1.
Array reshape(const Operand& x, const Dims& dims);
Array broadcast(const Operand& x, const Dims& dims);
Array slice(const Operand& x, const Axis& axis, const Size& first, const Size& count,
            int64_t step = 1);
Array concat(const Arrays& parts, const Axis& axis,
             std::source_location place = std::source_location::current());
/// The axes of `positions` replace `axis`. A position outside it is an error.
Array take(const Operand& x, const Axis& axis, const Operand& positions);
/// `x`, with `values` from `first` on along the axis.
Array update(const Operand& x, const Axis& axis, const Size& first, const Operand& values);

/// Makes each call leave `next` in the caller's memory for an argument, and returns it. That takes
/// no copy if `next` is one `update` of the argument, and nothing else reads the argument.
Array assign(const Operand& argument, const Operand& next);

/// `x`, of whose axis each process of the compile's mesh is to hold an equal part. A weight may be
/// sharded before a trace.
Array shard(const Operand& x, const Axis& axis);

/// Calls a custom operator or a kernel. The results have no tags.
Arrays call(const std::shared_ptr<const CustomOperator>& custom, const Arrays& inputs,
            const std::map<std::string, Tensor>& attributes = {},
            std::source_location place = std::source_location::current());
/// The one of these that has the name.
std::shared_ptr<const CustomOperator> find_operator(const CustomOperators& operators,
                                                    std::string_view name);

}  // namespace ingot::nn
