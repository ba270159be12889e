#include "threads.hpp"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>

namespace fake_cuda {

Index threadIdx, blockIdx, blockDim, gridDim;
alignas(1024) char shared[kMostSharedBytes];

namespace {

/// It reads as NaN in every type of float.
constexpr char kUnwritten = '\xff';

struct Stop {
  enum { End, ForWarp, ForBlock } reason;
  int line;
  bool operator==(const Stop&) const = default;
};

struct Thread {
  jmp_buf place;
  Stop stop;
  bool has_started;
  /// A GPU gives a thread at most 512 KB.
  char stack[640 << 10];
};

Thread all_threads[kMostThreads];
jmp_buf scheduler;
const Kernel* current_kernel;
const uint64_t* current_parameters;

// Jumps switch stacks without the system call that `swapcontext` makes.
// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
void stop_at(Stop stop) {
  Thread& self = all_threads[threadIdx.x];
  self.stop = stop;
  if (_setjmp(self.place) == 0) _longjmp(scheduler, 1);
}

void serve() {
  while (true) {
    current_kernel->run_thread(current_parameters);
    drop_pending_work();
    stop_at({Stop::End});
  }
}

Stop resume(unsigned number) {
  Thread& thread = all_threads[threadIdx.x = number];
  if (_setjmp(scheduler) != 0) return all_threads[threadIdx.x].stop;
  if (thread.has_started) _longjmp(thread.place, 1);
  thread.has_started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {thread.stack, 0, sizeof thread.stack};
  makecontext(&start, serve, 0);
  setcontext(&start);
  fault("a thread can't start");
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

/// Advances the members of a warp or a block in turn, until they stop for something else than each
/// other. A GPU would hang, or worse, if they stopped at different places.
Stop run_together(unsigned count, bool is_backwards, decltype(Stop::reason) meeting, auto advance) {
  while (true) {
    const Stop first = advance(is_backwards ? count - 1 : 0);
    for (unsigned i = 1; i < count; ++i) {
      if (advance(is_backwards ? count - 1 - i : i) != first)
        fault("threads wait for each other at different places");
    }
    if (first.reason != meeting) return first;
  }
}

void run_block(bool is_backwards) {
  run_together(blockDim.x / kWarp, is_backwards, Stop::ForBlock, [&](unsigned warp) {
    return run_together(kWarp, is_backwards, Stop::ForWarp,
                        [&](unsigned lane) { return resume(warp * kWarp + lane); });
  });
}

}  // namespace

void fault(const char* what) {
  fprintf(stderr, "fake CUDA: in thread %u of block %u, %s\n", threadIdx.x, blockIdx.x, what);
  abort();
}

void __syncthreads(int line) { stop_at({Stop::ForBlock, line}); }
void meet_warp(int line) { stop_at({Stop::ForWarp, line}); }

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
              const uint64_t* parameters) {
  if (threads % kWarp != 0) fault("a warp is not whole");
  current_kernel = &kernel;
  current_parameters = parameters;
  gridDim.x = blocks;
  blockDim.x = threads;
  // No result may depend on the order of blocks, warps or threads.
  static bool is_backwards = false;
  is_backwards = !is_backwards;
  std::ranges::fill(shared, kUnwritten);
  for (unsigned i = 0; i < blocks; ++i) {
    blockIdx.x = is_backwards ? blocks - 1 - i : i;
    std::fill_n(shared, shared_bytes, kUnwritten);
    run_block(is_backwards != (i % 2 == 1));
  }
  const std::span beyond = std::span(shared).subspan(shared_bytes);
  if (std::ranges::count(beyond, kUnwritten) != beyond.size())
    fault("a store has passed the end of shared memory");
}

}  // namespace fake_cuda
