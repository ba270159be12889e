#include "runtime/borrowed_threads.hpp"

#include <algorithm>
#include <atomic>
#include <span>
#include <vector>

namespace ingot {
namespace {

/// Each has its own cache lines.
struct alignas(128) TaskShare {
  std::atomic<int64_t> next;
  int64_t end;
};

struct SharedStep {
  IngotTask task;
  void* closure;
  std::span<TaskShare> shares;
  std::atomic<bool> is_dealt_out = false;
};

void work_as(void* argument, size_t worker) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  SharedStep& step = *static_cast<SharedStep*>(argument);
  for (size_t i = 0; i < step.shares.size() && !step.is_dealt_out.load(kRelaxed); ++i) {
    TaskShare& share = step.shares[(worker + i) % step.shares.size()];
    for (int64_t index = 0; (index = share.next.fetch_add(1, kRelaxed)) < share.end;)
      step.task(step.closure, index, static_cast<int32_t>(worker));
  }
  step.is_dealt_out.store(true, kRelaxed);
}

}  // namespace

void run_on(BorrowedThreads threads, int32_t most_workers, IngotTask task, void* closure,
            int64_t count) {
  thread_local std::vector<TaskShare> shares;
  const int64_t workers = std::min<int64_t>(count, most_workers);
  if (std::ssize(shares) < workers) shares = std::vector<TaskShare>(workers);
  for (int64_t i = 0; i < workers; ++i) {
    shares[i].next.store(count * i / workers, std::memory_order_relaxed);
    shares[i].end = count * (i + 1) / workers;
  }
  SharedStep step{task, closure, std::span(shares).first(workers)};
  if (workers > 1) threads(work_as, &step, workers);
  // This does a lone task, or all that a failure has left.
  work_as(&step, 0);
}

}  // namespace ingot
