#include "loops/expressions.hpp"

#include <cmath>

#include "base/vectors.hpp"

namespace ingot::loops {
namespace {

std::vector<Sym> expressions_of(const Function& kernel) {
  std::vector<Sym> found = transformed(kernel.buffers, std::mem_fn(&Buffer::place));
  found.push_back(kernel.task);
  const auto add = [&](std::initializer_list<Sym> some) { found.insert(found.end(), some); };
  const Overloaded visitor{[&](const Evaluate& s) { add({s.value}); },
                           [&](const Test& s) { add({s.non_negative}); },
                           [&](const Load& s) { add({s.from.offset}); },
                           [&](const Store& s) { add({s.to.offset}); },
                           [&](const AddressOf& s) { add({s.at.offset}); },
                           [&](const CopyChunk& s) { add({s.from.offset, s.to.offset}); },
                           [&](const MatrixProduct& s) {
                             for (const MatrixProduct::Part& x : s.parts)
                               add({x.lhs.offset, x.rhs.offset});
                           },
                           [&](const PanelProduct& s) {
                             add({s.panel.offset, s.steps});
                             for (const Address& row : s.rows) add({row.offset});
                           },
                           [&](const Let& s) { add({s.value}); },
                           [&](const Adopt& s) { add({s.variable}); },
                           [&](const For& s) { add({s.variable.atom()->a}); },
                           [](const auto&) {}};
  for_each_statement(kernel.body, [&](const Statement& x) { std::visit(visitor, x.action); });
  return found;
}

bool fits_int32(const Sym& x) {
  double largest = std::abs(static_cast<double>(x.constant_term()));
  for (const Term& term : x.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const AtomRef& atom : term.factors) {
      if (!atom->is_variable() && !(fits_int32(atom->a) && fits_int32(atom->b))) return false;
      product *= std::max({-static_cast<double>(atom->range.low), 1.0 * atom->range.high, 1.0});
    }
    largest += product;
  }
  // The lanes of a vector lie a little further.
  return largest < INT32_MAX / 2;
}

}  // namespace

std::vector<Sym> dims_read_by(const Function& kernel) {
  std::vector<Sym> dims;
  for (const Sym& x : expressions_of(kernel)) {
    for (const Sym& variable : variables(x)) {
      if (variable.atom()->kind == Atom::Kind::Dim && !contains(dims, variable))
        dims.push_back(variable);
    }
  }
  return dims;
}

bool has_narrow_indices(const Function& kernel) {
  return std::ranges::all_of(expressions_of(kernel), fits_int32);
}

}  // namespace ingot::loops
