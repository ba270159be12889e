#include "loops/memory_plan.hpp"

#include <map>

#include "base/vectors.hpp"

namespace ingot::loops {
namespace {

/// Bounds the search, so that planning stays linear.
constexpr int kCandidates = 16;
constexpr size_t kMostSizesInSlot = 6;

/// The arena is a row of slots, and each holds one buffer at a time.
class Slots {
 public:
  /// Prefers a slot that fits closely, and then the one freed last, which is likely in the cache.
  /// Sizes that vary in the same way, as those of one image at two resolutions do, share a slot
  /// though neither is always the larger.
  int take(const Sym& bytes) {
    auto best = free_.end();
    int64_t best_misfit = INT64_MAX;
    for (auto slot = free_.end(); slot != free_.begin() && free_.end() - slot < kCandidates;) {
      const Slot& candidate = slots_[*--slot];
      const Sym& size = candidate.sizes.front();
      const bool is_alike = candidate.sizes.size() < kMostSizesInSlot &&
                            std::ranges::is_permutation(variables(size), variables(bytes));
      if (!is_alike && !candidate.holds(bytes) && !provably_le(size, bytes)) continue;
      const int64_t spare = estimate(size) - estimate(bytes);
      const int64_t misfit = spare >= 0 ? spare : INT64_MAX / 2 - spare;
      if (misfit < best_misfit) {
        best = slot;
        best_misfit = misfit;
      }
    }
    if (best == free_.end()) {
      slots_.push_back({{bytes}});
      return slots_.size() - 1;
    }
    const int slot = *best;
    free_.erase(best);
    slots_[slot].add(bytes);
    return slot;
  }

  void release(int slot) { free_.push_back(slot); }

  std::vector<Sym> sizes() const {
    return transformed(slots_, [](const Slot& slot) {
      Sym largest = slot.sizes.front();
      for (const Sym& size : slot.sizes) largest = max(largest, size);
      return largest;
    });
  }

 private:
  struct Slot {
    /// Those that may be the largest. The first usually is.
    std::vector<Sym> sizes;

    bool holds(const Sym& bytes) const {
      return std::ranges::any_of(sizes, [&](const Sym& size) { return provably_le(bytes, size); });
    }
    void add(const Sym& bytes) {
      if (holds(bytes)) return;
      std::erase_if(sizes, [&](const Sym& size) { return provably_le(size, bytes); });
      const bool leads = sizes.empty() || estimate(bytes) > estimate(sizes.front());
      sizes.insert(leads ? sizes.begin() : sizes.end(), bytes);
    }
  };

  std::vector<Slot> slots_;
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
  const std::vector<Sym> starts = transformed(slots.sizes(), [&](const Sym& size) {
    return std::exchange(total, total + aligned_size(size));
  });
  return {picked(starts, slot_of), total};
}

MemoryPlan plan_memory_tightly(std::span<const Lifetime> buffers, int64_t alignment) {
  constexpr size_t kMostBuffers = 4096;
  if (buffers.size() > kMostBuffers ||
      !std::ranges::all_of(buffers, &Sym::is_constant, &Lifetime::bytes))
    return plan_memory(buffers);
  const auto size = [&](int i) {
    return aligned_size(buffers[i].bytes, alignment).constant_term();
  };

  // Each takes the lowest gap that those before it have left.
  const auto place = [&](const std::vector<int>& order) {
    MemoryPlan plan{std::vector<Sym>(buffers.size())};
    std::multimap<int64_t, int> by_offset;
    for (const int i : order) {
      int64_t offset = 0;
      for (const auto& [start, other] : by_offset) {
        if (start >= offset + size(i)) break;
        if (buffers[other].first_step <= buffers[i].last_step &&
            buffers[i].first_step <= buffers[other].last_step)
          offset = std::max(offset, start + size(other));
      }
      by_offset.emplace(offset, i);
      plan.offsets[i] = offset;
      plan.total_bytes = max(plan.total_bytes, offset + size(i));
    }
    return plan;
  };
  std::vector<int> order = sequence(0, buffers.size());
  std::ranges::stable_sort(order, std::greater(), size);
  const MemoryPlan largest_first = place(order);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int i) { return buffers[i].last_step - buffers[i].first_step; });
  return std::ranges::min(largest_first, place(order), {},
                          [](const MemoryPlan& x) { return x.total_bytes.constant_term(); });
}

}  // namespace ingot::loops
