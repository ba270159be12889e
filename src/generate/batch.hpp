#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot::generate {

/// The tokens of one step, of any number of sequences.
struct Batch {
  using Numbers = std::vector<int32_t>;

  Numbers tokens;
  /// For each token, its position in its sequence, and where that starts among the `pages`.
  Numbers positions;
  Numbers list_starts;
  /// The pages of the KV cache that hold one sequence after another.
  Numbers pages;
  /// The tokens whose logits are wanted.
  Numbers wanted;

  /// In the order in which the model takes them.
  static constexpr Numbers Batch::* kParts[] = {&Batch::tokens, &Batch::positions,
                                                &Batch::list_starts, &Batch::pages, &Batch::wanted};

  /// Adds some tokens of a sequence, from `position` on. Those from `first_wanted` on give logits.
  void add(std::span<const int32_t> more, int64_t position, int64_t first_wanted,
           const Numbers& own_pages) {
    for (const int32_t token : more) {
      if (position >= first_wanted) wanted.push_back(tokens.size());
      tokens.push_back(token);
      positions.push_back(position++);
      list_starts.push_back(pages.size());
    }
    pages.insert(pages.end(), own_pages.begin(), own_pages.end());
  }
};

}  // namespace ingot::generate
