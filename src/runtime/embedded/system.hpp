// What the embedded runtime uses in place of the C++ library: memory and waiting.
#pragma once

#include <stdlib.h>

#include "../portable/runtime.h"
#include "os.hpp"

namespace ingot::embedded {

/// Zeroed elements to release with `free`, or null if there is no memory.
template <typename T>
T* allocate_zeroed(size_t count = 1) {
  return static_cast<T*>(calloc(count > 0 ? count : 1, sizeof(T)));
}

/// Tells the core that this thread is in a waiting loop.
inline void relax() {
#ifdef __x86_64__
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Runs an action once. Threads that come meanwhile wait for it.
class Once {
 public:
  template <typename Action>
  void operator()(const Action& action) {
    if (!started_.exchange(true)) {
      action();
      finished_ = true;
    }
    while (!finished_) yield_cpu();
  }

 private:
  std::atomic<bool> started_;
  std::atomic<bool> finished_;
};

}  // namespace ingot::embedded
