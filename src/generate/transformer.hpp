// One step of any Architecture, as a traced function.
#pragma once

#include "generate/architecture.hpp"
#include "ingot/nn/platform.hpp"

namespace ingot::generate {

/// It takes the parts of a Batch, and then the pages of keys and of values of each layer, which it
/// adds the tokens to. It gives the logits [wanted, vocabulary].
///
/// On a mesh, each process has some of the heads, of the MLP's width and of the vocabulary, and the
/// pages of only those heads.
nn::Trace trace_step(const Checkpoint& model, DType cache_type, const Mesh& mesh);

}  // namespace ingot::generate
