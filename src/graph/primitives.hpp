// The primitives of the graph IR. Every operator of every format is built from these.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar.hpp"
#include "base/shape.hpp"
#include "graph/expr.hpp"
#include "ingot/error.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

class CustomOperator;
class Graph;

/// What a composite operation means. One that a pass or a schedule needs to know has a subclass in
/// `ingot::composites` with its parameters, which `Node::as` finds.
class Composite {
 public:
  /// Most composites are replaced with their decomposition before they reach a schedule.
  enum class Lowering : uint8_t { Decomposed, Whole };

  explicit Composite(std::string text, Lowering lowering = Lowering::Decomposed)
      : text(std::move(text)), lowering(lowering) {}
  virtual ~Composite() = default;

  /// Its name and its parameters, as a dump shows them.
  std::string text;
  Lowering lowering;
};

namespace prim {

struct Input {
  int position;
  TensorType type;
  /// It is the same in every call, but is not known to the compile.
  bool is_weight = false;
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

/// Like a reduction of the last axis of one operand, but in order, and it keeps each partial
/// result.
struct Scan : Reduce {
  bool operator==(const Scan&) const = default;
};

/// The int64 positions of the first `count` elements along the last axis, in a stable sort.
/// `before` takes one element of each operand, then another of each.
struct Sort {
  ScalarFunction before;
  Sym count;

  bool operator==(const Sort&) const = default;
};

/// out[b..., m..., n...] = sum over k... of lhs[b..., m..., k...] * rhs[b..., k..., n...].
/// Beside a float32 lhs, rhs may be bfloat16. Two narrow floats give float32.
struct Contract {
  /// Its rhs is a view of panels.
  struct Packed {
    /// A panel holds this many consecutive n, and the last is padded. It is 0 if rhs is an input,
    /// which the kernel reads where it lies.
    int width;
    /// Not 0 if the panels take all k as one axis, padded, and hold this many consecutive k of each
    /// n together. The kernel then gathers each row of lhs itself.
    int depth = 0;

    bool operator==(const Packed&) const = default;
  };
  /// A GPU copies tiles of both operands to the memory that its threads share. There is one n.
  struct Tiled {
    bool operator==(const Tiled&) const = default;
  };
  /// The kernel that uses its results is to compute them, so other passes leave it alone.
  struct Absorbed {
    bool operator==(const Absorbed&) const = default;
  };

  int batch_rank;
  int reduce_rank;
  /// The operands are narrow integers, perhaps of two types, and the products and sums are int32.
  /// Or both are bfloat16, and a CPU multiplies them as they are.
  bool widens = false;
  /// How it is to be computed, once a pass has decided that. Its meaning stays the same.
  std::variant<std::monostate, Packed, Tiled, Absorbed> form = {};
  /// The last k, or if it widens the one before, has three values. Their term is (l0 + r1) * (l1 +
  /// r0) + l2 * r2, which is the usual one plus l0 * l1 + r0 * r1. It must be packed.
  bool is_paired = false;
  /// The operands are int16, rhs is a constant, and the sum of an element of each fits that type.
  bool has_headroom = false;
  /// It widens, and rhs is a constant of int8. An element of an odd n stands for one more if that
  /// of the n before is negative, so the two, read as an int16, are the even weight plus 256 times
  /// the odd. Every sum of an odd n fits 24 bits. It must be packed.
  bool is_folded = false;

  const Packed* packed() const { return std::get_if<Packed>(&form); }
  bool is_tiled() const { return std::holds_alternative<Tiled>(form); }
  bool is_absorbed() const { return std::holds_alternative<Absorbed>(form); }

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
  /// The parts have one shape and share work, so they are to be computed in one pass.
  bool together = false;

  bool operator==(const Concat&) const = default;
};

/// Like a view of the first operand, but along the axes that `index` leaves empty the positions
/// come from the further operands, which are int64 and have the result's shape. A position outside
/// the data is an error.
struct Gather {
  std::vector<std::optional<Sym>> index;

  bool operator==(const Gather&) const = default;
};

/// The first operand, into which each element of the second is combined in row-major order. `index`
/// and the further operands say where, as a gather's do. The combiner takes the old element first.
struct Scatter {
  std::vector<std::optional<Sym>> index;
  ScalarFunction combiner;
  /// Updates that meet differ only along the first axis, and are neighbours there.
  bool is_sorted = false;

  bool operator==(const Scatter&) const = default;
};

/// Gives a dimension the value of an int64 of rank 0, which is also the result.
struct BindDim {
  Sym dim;
  /// The error if it is out of range.
  std::string message;
  Cause cause = {};

  bool operator==(const BindDim&) const = default;
};

/// Runs other graphs, whose inputs are its operands.
struct Control {
  std::vector<std::shared_ptr<const Graph>> bodies;
  std::vector<TensorType> results;
  /// The dimensions in `results` that take their values from the bodies.
  Shape bound;

  bool operator==(const Control&) const = default;
};

/// Runs the first body if the first operand is true, and otherwise the second. The inputs of each
/// follow in turn.
struct If : Control {
  bool operator==(const If&) const = default;
};

/// Runs a body whose first `carried` outputs are its next first inputs. The results are their last
/// values, and then its other outputs of all iterations, stacked.
struct While : Control {
  /// A dimension that counts the iterations so far.
  Sym iteration;
  /// Without one, it runs while the first carried value is true.
  std::optional<Sym> count;
  int carried;

  static constexpr std::string_view kUnevenRows =
      "a stacked output must have the same shape in every iteration";

  bool operator==(const While&) const = default;
};

/// A composite operation. `body` computes it from other primitives.
struct Call {
  std::shared_ptr<const Composite> meaning;
  std::shared_ptr<const Graph> body;

  bool operator==(const Call&) const = default;
};

/// A user's operator. Its operands are its inputs, and then its attributes as constants.
struct Extern {
  std::shared_ptr<const CustomOperator> custom;
  std::vector<TensorType> results;

  bool operator==(const Extern&) const = default;
};

}  // namespace prim

using Primitive =
    std::variant<prim::Input, prim::Constant, prim::Iota, prim::Map, prim::Reduce, prim::Scan,
                 prim::Sort, prim::Contract, prim::View, prim::Concat, prim::Gather, prim::Scatter,
                 prim::BindDim, prim::If, prim::While, prim::Call, prim::Extern>;

}  // namespace ingot
