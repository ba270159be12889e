// The threads of a block, as coroutines. A thread runs on until it needs its warp, and a warp until
// it needs its block, so a missing barrier gives a wrong result.
#pragma once

#include "device.hpp"

namespace fake_cuda {

constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;

[[noreturn]] void fault(const char* what);

/// Only one may run at a time.
void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
              const uint64_t* parameters);

/// Waits until all threads of the warp are at that line.
void meet_warp(int line);

/// What each thread of the warp has given. It is valid until the next call.
template <typename T>
const T* from_warp(const T& own, int line) {
  // The first thread may give its next value before the last has read these.
  static T given[2][kMostThreads];
  static bool turns[kMostThreads];
  T* all = given[turns[threadIdx.x] ^= 1];
  all[threadIdx.x] = own;
  meet_warp(line);
  return all + threadIdx.x / kWarp * kWarp;
}

/// Of the copies and products that the current thread has not waited for.
void drop_pending_work();

}  // namespace fake_cuda
