#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.hpp"

namespace ingot {

/// Visits a fixed shape in row-major order, and gives the values of some expressions of
/// `index_variables(shape)` on the way. It is fast enough to rearrange a large model's weights.
class IndexWalk {
 public:
  IndexWalk(std::vector<int64_t> shape, std::span<const Sym> expressions);

  /// The value of an expression at the current position.
  int64_t operator[](size_t expression) const {
    const Expression& e = expressions_[expression];
    const int64_t separable =
        e.outer_sum + (e.tables.back().empty() ? 0 : e.tables.back()[at_.back()]);
    return e.rest.is_constant() ? separable : separable + evaluate_here(e.rest);
  }

  /// It must not go past the end of the current row, which runs along the last axis.
  void advance(int64_t count = 1) {
    at_.back() += count;
    if (at_.back() == shape_.back()) next_row();
  }

  int64_t row_length() const { return shape_.back(); }
  /// Whether each expression grows by its `step` from every position in a row to the next.
  bool is_linear_along_rows() const;
  int64_t step(size_t expression) const {
    const std::vector<int64_t>& table = expressions_[expression].tables.back();
    return table.size() < 2 ? 0 : table[1] - table[0];
  }

 private:
  /// Most terms depend on one axis, and are looked up.
  struct Expression {
    std::vector<std::vector<int64_t>> tables;
    Sym rest;
    int64_t outer_sum = 0;
  };

  void next_row();
  void sum_outer_axes();
  int64_t evaluate_here(const Sym& x) const;

  std::vector<int64_t> shape_;
  std::vector<int64_t> at_;
  Index variables_;
  std::vector<Expression> expressions_;
};

}  // namespace ingot
