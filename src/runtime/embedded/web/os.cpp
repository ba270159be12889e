// A thread is a worker with its own instance of the module, in the same memory. It runs only
// kernels, so the C library needs no locks.
#include "../os.hpp"

#include <stdlib.h>
#include <string.h>

#include "../../portable/runtime.h"
#include "loader.hpp"

namespace ingot::embedded {

extern "C" {
IMPORTED_AS("milliseconds") double loader_milliseconds();
IMPORTED_AS("startWorker") void loader_start_worker(Thread* thread, char* end_of_stack);
EXPORTED_AS("runThread") void run_thread(Thread* thread) { thread->body(thread->argument); }
}

int64_t now_in_nanoseconds() { return static_cast<int64_t>(loader_milliseconds() * 1e6); }

bool start_thread(Thread& thread) {
  constexpr size_t kStackBytes = 1 << 20;
  auto* stack = static_cast<char*>(aligned_alloc(kSharingDistance, kStackBytes));
  if (stack) loader_start_worker(&thread, stack + kStackBytes);
  return stack != nullptr;
}

// The loader ends the workers, and drops the memory whole.
void join_thread(Thread& /*thread*/) {}
void release_from_this_process(void* /*memory*/, size_t /*bytes*/) {}

// A page's own thread may only spin.
void yield_cpu() {}

void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value) {
  __builtin_wasm_memory_atomic_wait32(reinterpret_cast<int*>(&word), static_cast<int>(value), -1);
}

void wake_all(std::atomic<uint32_t>& word) {
  __builtin_wasm_memory_atomic_notify(reinterpret_cast<int*>(&word), UINT32_MAX);
}

void* allocate_for_this_process(size_t bytes) {
  void* memory = aligned_alloc(kSharingDistance, bytes);
  return memory ? memset(memory, 0, bytes) : nullptr;
}

}  // namespace ingot::embedded
