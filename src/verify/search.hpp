// From a model that fails to the first and smallest part of it that does.
#pragma once

#include <optional>

#include "verify/part.hpp"
#include "verify/trial.hpp"

namespace ingot::verify {

struct FailingPart {
  Part part;
  Failure failure;
  /// The node that writes the wrong tensor, or else the last.
  int node;
  int compiles;
};

/// Making a tensor an output changes what is fused, which can hide a fault. So the search only ever
/// moves to a part that it has seen fail. It takes compiles in the logarithm of the count of nodes,
/// and holds only the tensors that enter a part. It gives nothing if no part fails, not even the
/// whole.
std::optional<FailingPart> find_failing_part(const Model& model, const Subject& subject,
                                             const Failure& failure);

}  // namespace ingot::verify
