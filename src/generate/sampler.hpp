// From logits to a token.
#pragma once

#include <span>

#include "ingot/generate.hpp"

namespace ingot::generate {

/// A UserError names a setting that is out of range.
void check_sampling(const Sampling& sampling, int64_t vocabulary_size);

/// Chooses what follows `text`, whose first tokens are the prompt, and changes the logits as it
/// does. The draw depends only on the seed, which must be given, and on the count of new tokens.
Token sample(std::span<float> logits, const Sampling& sampling, std::span<const Token> text,
             size_t prompt_size);

/// Whether some token has a chance, and none has NaN or infinity.
bool are_usable(std::span<const float> logits);

class LogProbabilities {
 public:
  explicit LogProbabilities(std::span<const float> logits);

  float of(Token token) const { return logits_[token] - offset_; }
  std::vector<std::pair<Token, float>> likeliest(size_t count) const;

 private:
  std::vector<float> logits_;
  double offset_;
};

}  // namespace ingot::generate
