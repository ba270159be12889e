// Keeps the error of a floating-point sum from growing with its length.
//
// A schedule adds terms to its accumulators as usual, but only for a short run. They are then
// carried into totals. What that addition rounds away stays in the accumulators, as in Kahan's
// summation, so the error is that of one run however many follow.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "loops/builder.hpp"

namespace ingot::schedule {

/// Equal terms all round the same way, which is the worst case. In float32, a run of 256 of them is
/// off by at most 3.9e-6 of its sum, and one of 512 by 7.7e-6.
inline constexpr int64_t kLongestRun = 256;
/// A matmul's tile has no registers to spare for totals, so a carry costs it more.
inline constexpr int64_t kLongestRunOfProducts = 512;

struct Carried {
  loops::Register total;
  /// What `total` lacks of the exact sum, or 0 if that is not finite.
  loops::Register rest;
};
Carried carry(loops::Register total, loops::Register partial);

/// The totals behind some accumulators. It emits nothing if they hold integers, or if their sums
/// are known to fit in one run.
class LongSums {
 public:
  /// Each of `partials` is to get at most so many terms.
  LongSums(loops::Builder& b, std::vector<loops::Variable> partials, const Sym& terms,
           int64_t longest_run = kLongestRun);

  /// Comes before `count` more terms are added to each accumulator.
  void make_room(const Sym& count = 1) const;

  /// Cuts a loop with one term in each step into runs, so that its body needn't make room. Each
  /// run starts at a multiple of `alignment`.
  void for_each_run(const Sym& steps, int64_t alignment,
                    const std::function<void(const Sym& first, const Sym& count)>& body) const;

  /// Empties the accumulators into the totals.
  void carry() const;

  /// Multiplies one of the sums so far.
  void scale(int which, loops::Register factor) const;

  /// The whole sum so far, given what its accumulator holds.
  loops::Register total(int which, loops::Register partial) const;

  /// Leaves the whole sums in the accumulators.
  void finish() const;

 private:
  loops::Builder& b_;
  std::vector<loops::Variable> partials_;
  std::vector<loops::Variable> totals_;
  int64_t longest_run_;
  bool compensates_;
  /// The terms since the last carry. Short sums have no such count.
  std::optional<loops::Variable> pending_;
};

}  // namespace ingot::schedule
