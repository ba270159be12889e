#include "base/least_sizes.hpp"

#include "ingot/error.hpp"

namespace ingot {

void LeastSizes::learn(const Sym& non_negative) {
  // What matters is a bound that clears the small constants of slices, pads and windows.
  constexpr int64_t kHighestBound = 256;
  const std::vector<Sym> dims = variables(non_negative);
  if (dims.size() != 1) return;
  int64_t& least = least_[dims[0]];
  try {
    while (least < kHighestBound && evaluate(non_negative, [&](const Atom&) { return least; }) < 0)
      ++least;
  } catch (const UserError&) {
    return;  // The condition overflows here, and the values below are ruled out all the same.
  }
}

Sym LeastSizes::shifted(const Sym& x, int sign) const {
  Bindings bindings;
  for (const Sym& dim : variables(x)) {
    const auto known = least_.find(dim);
    if (known != least_.end()) bindings.emplace_back(dim, dim + sign * known->second);
  }
  return substitute(x, bindings);
}

}  // namespace ingot
