// How a matrix lies in memory, as far as the views and casts in front of it tell.
#pragma once

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// A value as views and casts of floats, whose last two axes are a matrix.
class MatrixSource {
 public:
  explicit MatrixSource(Value x) : shape_(x.shape()), index_(index_variables(shape_)), source_(x) {
    while (step_back()) source_ = source_.node().operands[0];
  }

  /// The distance between neighbours along an axis, if the source is in row-major order.
  std::optional<Sym> stride(int axis_from_end) const {
    const Sym variable = index_variables(shape_).end()[axis_from_end];
    return variable.atom() ? slope(linearize(index_, source_.shape()), variable) : std::nullopt;
  }
  bool is_transposed() const { return stride(-2) == 1 && stride(-1).value_or(0) != 0; }
  bool is_dense_input() const {
    return source_.node().as<prim::Input>() &&
           (is_transposed() || (stride(-1) == 1 && stride(-2).value_or(0) != 0));
  }

  /// The value with its casts last. No other part of the source shares those, so they need no
  /// memory of their own.
  Value cast_last() const {
    Value x = view(source_, shape_, [&](const Index&) { return index_; });
    for (auto type = casts_.rbegin(); type != casts_.rend(); ++type) x = cast(x, *type);
    return x;
  }

 private:
  bool step_back() {
    const Node& node = source_.node();
    if (const auto* outer = node.as<prim::View>(); outer && !outer->fill && !outer->stored) {
      const Index inner =
          substitute(outer->index, bind_all(index_variables(source_.shape()), index_));
      if (!is_simple(inner)) return false;
      index_ = inner;
      return true;
    }
    const auto* map = node.as<prim::Map>();
    if (!map || map->function.steps.size() != 1 || map->function.steps[0].op != ScalarOp::Cast ||
        node.operands.size() != 1 || !is_float(node.operands[0].dtype()))
      return false;
    casts_.push_back(source_.dtype());
    return true;
  }

  Shape shape_;
  Index index_;
  Value source_;
  std::vector<DType> casts_;
};

}  // namespace ingot
