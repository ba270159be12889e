#include "loops/memory_plan.hpp"

#include <map>

#include "base/vectors.hpp"

namespace ingot::loops {
namespace {

/// Bounds the search, so that planning stays linear.
constexpr int kCandidates = 16;

/// The arena is a row of slots, and each holds one buffer at a time.
class Slots {
 public:
  /// Prefers a slot that fits closely, and then the one freed last, which is likely in the cache.
  int take(const Sym& bytes) {
    auto best = free_.end();
    int64_t best_misfit = INT64_MAX;
    for (auto slot = free_.end(); slot != free_.begin() && free_.end() - slot < kCandidates;) {
      const Sym& size = sizes[*--slot];
      const bool fits = provably_le(bytes, size);
      if (!fits && !provably_le(size, bytes)) continue;
      const int64_t misfit = std::abs(estimate(size - bytes)) + (fits ? 0 : INT64_MAX / 2);
      if (misfit < best_misfit) {
        best = slot;
        best_misfit = misfit;
      }
    }
    if (best == free_.end()) {
      sizes.push_back(bytes);
      return sizes.size() - 1;
    }
    const int slot = *best;
    free_.erase(best);
    sizes[slot] = max(sizes[slot], bytes);
    return slot;
  }

  void release(int slot) { free_.push_back(slot); }

  std::vector<Sym> sizes;

 private:
  std::vector<int> free_;
};

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> buffers) {
  std::vector<int> by_start = sequence(0, buffers.size());
  std::ranges::stable_sort(by_start, {}, [&](int i) { return buffers[i].first_step; });

  Slots slots;
  std::vector<int> slot_of(buffers.size());
  std::multimap<int, int> taken_until;
  for (const int i : by_start) {
    while (!taken_until.empty() && taken_until.begin()->first < buffers[i].first_step) {
      slots.release(taken_until.extract(taken_until.begin()).mapped());
    }
    slot_of[i] = slots.take(buffers[i].bytes);
    taken_until.emplace(buffers[i].last_step, slot_of[i]);
  }

  Sym total;
  const std::vector<Sym> starts = transformed(slots.sizes, [&](const Sym& size) {
    return std::exchange(total, total + aligned_size(size));
  });
  return {picked(starts, slot_of), total};
}

}  // namespace ingot::loops
