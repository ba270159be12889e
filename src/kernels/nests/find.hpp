// Finds the parts of a kernel that are reductions or contractions, with what surrounds those.
#pragma once

#include <memory>

#include "kernels/nests/raiser.hpp"

namespace ingot::kernels {

/// Consecutive statements of a kernel's outermost block, as a graph whose outputs are all updates.
struct Nests {
  /// What an input of the graph is.
  struct Place {
    bool is_variable;
    int number;

    auto operator<=>(const Place&) const = default;
  };

  std::span<const Statement> statements;
  std::shared_ptr<const Graph> graph;
  std::vector<Place> inputs;
  /// The statements must run as they are written unless each of these is at least 0.
  Facts conditions;
  /// They must also unless these inputs are all finite.
  std::vector<int> finite_inputs;
  Known known_after;
};

/// The types of a kernel's buffers where its dimensions are `dims`.
std::vector<TensorType> buffer_types(const Definition& kernel, const Shape& dims);

std::vector<Nests> find_nests(const Definition& kernel, const Shape& dims);

}  // namespace ingot::kernels
