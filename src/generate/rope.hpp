// Rotary position embeddings, and the ways in which models stretch them over longer texts.
#pragma once

#include <vector>

#include "generate/config.hpp"

namespace ingot::generate {

struct Rope {
  /// One for each pair that turns. The rest of a head stays as it is.
  std::vector<float> frequencies;
  /// It multiplies the pairs.
  float scale = 1;
};

/// `settings` has the model's keys, under those of one kind of layer's "rope_parameters".
Rope make_rope(const Config& settings, int64_t head_size, int64_t context);

/// The longest text that those settings allow.
int64_t longest_context(const Config& settings);
/// LongRoPE has other frequencies for a context longer than this.
int64_t usual_context(const Config& settings);

}  // namespace ingot::generate
