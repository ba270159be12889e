// Speculation without a second model: a text often repeats what it has said before.
#pragma once

#include <algorithm>
#include <span>

#include "ingot/generate.hpp"

namespace ingot::generate {

/// It guesses more after it was right, and wants a longer match after it was wrong.
class PromptLookup {
 public:
  /// What followed the last earlier place that ends as `text` does.
  Tokens guess(std::span<const Token> text, int64_t most) const {
    if (text.size() <= match_) return {};
    const auto found = std::ranges::find_end(text.first(text.size() - 1), text.last(match_));
    if (found.empty()) return {};
    // Where that runs out, the text has come to repeat itself.
    const std::span<const Token> after(found.end(), text.end());
    Tokens guesses;
    while (std::ssize(guesses) < std::min(most, length_))
      guesses.push_back(after[guesses.size() % after.size()]);
    return guesses;
  }

  void learn(int64_t guessed, int64_t accepted) {
    if (guessed == 0) return;
    length_ =
        std::clamp<int64_t>(accepted == guessed ? 2 * length_ + 1 : accepted, 1, kLongestGuess);
    match_ =
        std::clamp<size_t>(accepted == 0 ? match_ + 1 : match_ - 1, kShortestMatch, kLongestMatch);
  }

 private:
  static constexpr size_t kShortestMatch = 3;
  static constexpr size_t kLongestMatch = 8;
  /// With the token before them, they fill two of a matmul's tiles.
  static constexpr int64_t kLongestGuess = 11;

  size_t match_ = kShortestMatch;
  int64_t length_ = 2;
};

}  // namespace ingot::generate
