#pragma once

#include "emit/llvm/hasher.hpp"
#include "generate/architecture.hpp"

namespace ingot::generate {

/// Of all that a trace of the model depends on, which is quicker to find than the trace.
emit::Digest digest_of(const Checkpoint& model, DType cache_type);

}  // namespace ingot::generate
