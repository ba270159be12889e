// The tokens of a batch of sequences, and the axes along which a tensor holds them.
#pragma once

#include <vector>

#include "base/shape.hpp"

namespace ingot::padding {

/// The axes of a tensor that tell its tokens apart: [sequences, positions] in any places, or one
/// axis that holds both.
struct TokenAxes {
  Axes axes;
  /// The one axis holds all first positions, then all second ones, and so on.
  bool is_position_major = false;
};

struct Tokens {
  Tokens(Sym sequences, Sym length);

  /// The ways in which a tensor of this shape might hold them.
  std::vector<TokenAxes> candidates(const Shape& shape) const;
  /// An index of such a tensor at the token (`sequence`, `position`), and anywhere along its other
  /// axes.
  Index at_token(const Shape& shape, const TokenAxes& along) const;
  /// Whether an index is at that token, and nothing else in it depends on which one that is.
  bool is_at_token(const Index& index, const TokenAxes& along) const;
  /// The position that an index is at, if that is the same in every sequence.
  std::optional<Sym> fixed_position(const Index& index, const TokenAxes& along) const;

  Sym sequences;
  Sym length;
  /// Index variables that range over those two.
  Sym sequence;
  Sym position;

 private:
  Index token_index(const TokenAxes& along) const;
};

}  // namespace ingot::padding
