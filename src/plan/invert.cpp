#include "plan/invert.hpp"

#include "base/vectors.hpp"

namespace ingot::plan {
namespace {

/// Needs no division, so it works whatever form the sizes have.
std::optional<Index> invert_permutation(const Index& index, const std::vector<Axis>& from,
                                        const std::vector<Axis>& to) {
  Index inverse(from.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis].extent == 1) continue;
    const size_t found = std::ranges::find(index, from[axis].variable) - index.begin();
    if (found == index.size() || to[found].extent != from[axis].extent) return std::nullopt;
    inverse[axis] = to[found].variable;
  }
  return inverse;
}

}  // namespace

std::optional<Index> invert(const Index& index, const std::vector<Axis>& from,
                            const std::vector<Axis>& to) {
  const Sym size = product(extents_of(from));
  if (size == 0 || size != product(extents_of(to))) return std::nullopt;
  if (auto inverse = invert_permutation(index, from, to)) return inverse;

  std::vector<Axis> digits;
  Index from_digits;
  for (const Axis& axis : from) {
    const Shape extents = digit_extents(axis.variable, axis.extent, index);
    const std::vector<Axis> own = axes_over(extents, axis.variable.str() + ".");
    digits = joined(digits, own);
    from_digits.push_back(linearize(variables_of(own), extents));
  }
  std::erase_if(digits, [](const Axis& digit) { return digit.extent == 1; });

  // The map is one to one if the target's row-major position has these digits, in some order.
  const Sym position =
      substitute(linearize(index, extents_of(to)), bind_all(variables_of(from), from_digits));
  std::ranges::stable_sort(digits, std::greater(), [&](const Axis& digit) {
    return estimate(slope(position, digit.variable).value_or(0));
  });
  if (position != linearize(variables_of(digits), extents_of(digits))) return std::nullopt;
  const Index values = delinearize(linearize(variables_of(to), extents_of(to)), extents_of(digits));
  return substitute(from_digits, bind_all(variables_of(digits), values));
}

std::optional<Index> invert_cropped(const Index& index, const std::vector<Axis>& from,
                                    const std::vector<Axis>& to) {
  Shape whole = extents_of(from);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const Atom* tile = index[axis].atom();
    if (!tile || tile->kind != Atom::Kind::Div) continue;
    const size_t cut = std::ranges::find(from, tile->a, &Axis::variable) - from.begin();
    if (cut < from.size() && ceil_div(from[cut].extent, tile->b) == to[axis].extent)
      whole[cut] = to[axis].extent * tile->b;
  }
  const std::vector<Axis> uncropped = axes_over(whole, "w");
  return invert(substitute(index, bind_all(variables_of(from), variables_of(uncropped))), uncropped,
                to);
}

}  // namespace ingot::plan
