#include "base/shape.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot {

std::string TensorType::str() const { return fmt::format("{}{}", dtype, shape_text(shape)); }

Shape to_shape(std::span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::string shape_text(std::span<const Sym> shape) {
  return fmt::format("[{}]", fmt::join(shape, ","));
}

Sym product(std::span<const Sym> shape) {
  if (contains(shape, Sym(0))) return 0;
  return std::accumulate(shape.begin(), shape.end(), Sym(1), std::multiplies());
}

Axes other_axes(const Axes& axes, int rank) {
  Axes others = sequence(0, rank);
  std::erase_if(others, [&](int axis) { return contains(axes, axis); });
  return others;
}

Index index_variables(std::span<const Sym> shape, std::string_view prefix) {
  return transformed(sequence(0, shape.size()), [&](int axis) {
    return Sym::index(fmt::format("{}{}", prefix, axis), shape[axis]);
  });
}

Sym linearize(std::span<const Sym> index, std::span<const Sym> shape) {
  invariant(index.size() == shape.size(), "an index has its shape's rank");
  Sym position;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + index[axis];
  return position;
}

Index delinearize(const Sym& position, std::span<const Sym> shape) {
  Index index(shape.size());
  if (product(shape) == 0) return index;
  // Each digit is the difference of two quotients, so `linearize` telescopes back to `position`.
  Sym outer = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Sym quotient = position / product(shape.subspan(axis + 1));
    index[axis] = quotient - outer * shape[axis];
    outer = quotient;
  }
  return index;
}

Shape digit_extents(const Sym& variable, const Sym& extent, std::span<const Sym> index) {
  std::vector<Sym> divisors;
  for (const Sym& x : index) {
    for (const Term& term : x.terms()) {
      for (const AtomRef& atom : term.factors) {
        if (atom->kind == Atom::Kind::Div && atom->a == variable) divisors.push_back(atom->b);
      }
    }
  }
  std::ranges::stable_sort(divisors, std::greater(), estimate);
  Shape extents;
  Sym rest = extent;
  for (const Sym& divisor : divisors) {
    if (rest != divisor && rest % divisor == 0)
      extents.push_back(std::exchange(rest, divisor) / divisor);
  }
  return joined(extents, Shape{rest});
}

Bindings bind_all(std::span<const Sym> variables, std::span<const Sym> values) {
  invariant(variables.size() == values.size(), "each variable has a value");
  return transformed(sequence(0, variables.size()),
                     [&](int i) { return std::pair(variables[i], values[i]); });
}

Index substitute(std::span<const Sym> index, const Bindings& bindings) {
  return transformed(index, [&](const Sym& x) { return substitute(x, bindings); });
}

bool is_simple(std::span<const Sym> index) {
  int budget = 64;
  const std::function<void(const Sym&)> spend = [&](const Sym& x) {
    for (const Term& term : x.terms()) {
      for (const AtomRef& atom : term.factors) {
        if (!atom->has_index || --budget < 0 || atom->is_variable()) continue;
        spend(atom->a);
        spend(atom->b);
      }
    }
  };
  std::ranges::for_each(index, spend);
  return budget >= 0;
}

}  // namespace ingot
