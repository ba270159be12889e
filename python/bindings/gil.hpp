#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace ingot::python {

/// Releases the GIL while it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    // Before 3.14, an exiting Python ends a daemon thread here by unwinding its stack, which would
    // abort the process. Later versions make the thread wait for ever, and so does this.
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

template <typename Action>
auto without_gil(const Action& action) {
  const ReleasedGil released;
  return action();
}

}  // namespace ingot::python
