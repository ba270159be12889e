// What the shared parts of the embedded runtime need of an operating system. os.cpp has it for
// Linux, and windows/ and web/ each have their own.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <atomic>

namespace ingot::embedded {

int64_t now_in_nanoseconds();
/// It may lag by some milliseconds, but is quicker to read.
int64_t roughly_now_in_nanoseconds();

struct Thread {
  void (*body)(void* argument);
  void* argument;
  uintptr_t handle;
};

/// `thread` must stay where it is until it has been joined.
bool start_thread(Thread& thread);
void join_thread(Thread& thread);
uintptr_t current_thread();
void yield_cpu();

/// It may also return for no reason.
void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value);
void wake_all(std::atomic<uint32_t>& word);

/// Zeros, aligned to kSharingDistance, or null. The child of a fork finds zeros there again.
void* allocate_for_this_process(size_t bytes);
void release_from_this_process(void* memory, size_t bytes);

}  // namespace ingot::embedded
