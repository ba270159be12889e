#pragma once

#include "base/sym.hpp"
#include "base/vectors.hpp"

namespace ingot {

/// Whether a size can be below `limit` with no dimension 0. An empty batch takes no time either
/// way.
inline bool may_be_below(const Sym& size, int64_t limit) {
  const auto as_one = [](const Sym& dim) { return std::pair(dim, Sym(1)); };
  return !provably_le(limit, substitute(size, transformed(variables(size), as_one)));
}

}  // namespace ingot
