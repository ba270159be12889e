#include "graph/eval/index_walk.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot {

IndexWalk::IndexWalk(std::vector<int64_t> shape, std::span<const Sym> expressions)
    : shape_(std::move(shape)) {
  if (shape_.empty()) shape_.push_back(1);
  at_.resize(shape_.size());
  variables_ = index_variables(to_shape(shape_));
  for (const Sym& expression : expressions) {
    Expression& e = expressions_.emplace_back();
    e.tables.resize(shape_.size());
    e.rest = expression.constant_term();
    for (const Term& term : expression.terms()) {
      const Sym x(0, {term});
      const std::vector<Sym> used = variables(x);
      if (used.size() != 1) {
        e.rest += x;
        continue;
      }
      const size_t axis = std::ranges::find(variables_, used[0]) - variables_.begin();
      std::vector<int64_t>& table = e.tables.at(axis);
      table.resize(shape_[axis]);
      for (int64_t i = 0; i < shape_[axis]; ++i)
        table[i] += evaluate(x, [i](const Atom&) { return i; });
    }
  }
  sum_outer_axes();
}

bool IndexWalk::is_linear_along_rows() const {
  for (size_t i = 0; i < expressions_.size(); ++i) {
    const std::vector<int64_t>& table = expressions_[i].tables.back();
    const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step(i); };
    if (depends_on(expressions_[i].rest, variables_.back()) ||
        std::ranges::adjacent_find(table, is_uneven) != table.end())
      return false;
  }
  return true;
}

void IndexWalk::next_row() {
  for (int axis = shape_.size() - 1; axis >= 0 && at_[axis] == shape_[axis]; --axis) {
    at_[axis] = 0;
    if (axis > 0) ++at_[axis - 1];
  }
  sum_outer_axes();
}

void IndexWalk::sum_outer_axes() {
  for (Expression& e : expressions_) {
    e.outer_sum = e.rest.is_constant() ? e.rest.constant_term() : 0;
    for (size_t axis = 0; axis + 1 < shape_.size(); ++axis) {
      if (!e.tables[axis].empty()) e.outer_sum += e.tables[axis][at_[axis]];
    }
  }
}

int64_t IndexWalk::evaluate_here(const Sym& x) const {
  return evaluate(x, [this](const Atom& variable) {
    return at_.at(std::ranges::find(variables_, &variable, &Sym::atom) - variables_.begin());
  });
}

}  // namespace ingot
