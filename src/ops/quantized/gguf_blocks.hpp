// The blocks in which GGUF files store quantised weights.
#pragma once

#include "base/gguf_types.hpp"
#include "graph/graph.hpp"

namespace ingot {

/// That leaves out the plain types, and those with large codebooks.
bool can_dequantize(const GgufType& type);

/// The float32 tensor that some bytes hold, whose last axis is whole blocks. It is a
/// `dequantize_blocks`, so a product with it keeps the weights in their few bits.
Value dequantize_gguf(Value bytes, const GgufType& type);

}  // namespace ingot
