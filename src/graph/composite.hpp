// Composites: operations that keep their meaning in the graph, so that a rewrite or a schedule can
// take them whole, and that carry a decomposition for everything else.
#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include "graph/graph.hpp"

namespace ingot {

using Decompose = std::function<Values(const Values&)>;

/// Adds a call whose body is what `decompose` builds from the operands.
Values composite(std::shared_ptr<const Composite> meaning, const Values& operands,
                 const Decompose& decompose);

template <std::derived_from<Composite> Meaning>
Values composite(Meaning meaning, const Values& operands, const Decompose& decompose) {
  return composite(std::make_shared<Meaning>(std::move(meaning)), operands, decompose);
}

}  // namespace ingot
