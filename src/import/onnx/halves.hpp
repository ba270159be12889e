// Halves, which are float16 and bfloat16, between a model's nodes. On a CPU a node computes in
// float32, and its results stay so until an output, a cast or the like needs their own type.
#pragma once

#include <cstdint>

#include "base/narrow_float.hpp"
#include "graph/builder.hpp"
#include "import/onnx/proto.hpp"

namespace ingot::onnx {

/// A tensor of halves that is held as float32.
struct Unrounded {
  Value wide;
  DType type;

  Value rounded() const { return cast(wide, type); }
};

enum class HalfUse : uint8_t {
  /// The node sees float32.
  Computes,
  /// It takes them as they are held, so a table or a cache isn't widened for a part of it.
  Moves,
  /// It sees their own type, because that is a part of its meaning or of an interface.
  NeedsType,
};

/// For a node of one of Ingot's own operators.
HalfUse half_use(const NodeProto& node);

/// `x` in the type of `cache`, if that holds halves.
inline Value rounded_for(Value x, Value cache) {
  return is_half(cache.dtype()) && x.dtype() == DType::F32 ? cast(x, cache.dtype()) : x;
}

}  // namespace ingot::onnx
