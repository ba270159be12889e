// What the operators of transformers share. Heads are [batch, heads, sequence, head size].
#pragma once

#include "graph/graph.hpp"

namespace ingot::onnx {

/// Between [batch, sequence, heads * head size] and heads.
Value split_heads(Value x, const Sym& count);
Value merge_heads(Value x);

/// The cosines and sines of a rotary embedding, which broadcast to [batch, sequence, pairs].
struct Rotation {
  Value cosine;
  Value sine;
  /// The two elements of a pair are neighbours, or else half of the rotated part apart.
  bool interleaved = false;

  /// For tables with a row for each position.
  Rotation at_positions(Value positions) const;
};

/// Rotates the first `count` elements of each head.
Value rotate_heads(Value x, const Sym& count, const Rotation& rotation);

/// The int64 numbers from `first`, one for each query, as a column.
Value query_positions(Value queries, const Sym& first);

}  // namespace ingot::onnx
