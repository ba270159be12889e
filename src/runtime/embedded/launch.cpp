// Running the tasks of one step, and timing it.
#include "call.hpp"
#include "system.hpp"

namespace ingot::embedded {
namespace {

/// For a task that a stopped call leaves out. `run` adds to it, and it must not become 0.
constexpr Fault kLeftOut = 1;

/// One cache line, which each worker fetches once.
struct alignas(64) Launch {
  Call& call;
  Kernel kernel;
  void* const* buffers;
  const int64_t* dims;
  char* scratch;
  size_t scratch_stride;

  /// Keeping the lowest task's fault makes the message the same on any number of threads.
  std::atomic<bool> locked = false;
  Fault fault = 0;
  int64_t failed_task = INT64_MAX;
};

void run_task(void* closure, int64_t task, int32_t worker) {
  Launch& launch = *static_cast<Launch*>(closure);
  void* scratch = launch.scratch + worker * launch.scratch_stride;
  const Fault fault =
      launch.call.goes_on() ? launch.kernel(launch.buffers, launch.dims, task, scratch) : kLeftOut;
  if (fault == 0) return;
  while (launch.locked.exchange(true)) sched_yield();
  if (task < launch.failed_task) {
    launch.failed_task = task;
    launch.fault = fault;
  }
  launch.locked = false;
}

Fault run_step(Call& call, Kernel kernel, void* const* buffers, int64_t tasks) {
  if (tasks > 1 && call.pool->threads > 1) {
    Launch launch = {call, kernel, buffers, call.dims, call.scratch, call.scratch_stride};
    call.pool->run(call.pool, run_task, &launch, tasks);
    return launch.fault;
  }
  for (int64_t task = 0; task < tasks; ++task) {
    if (!call.goes_on()) return kLeftOut;
    if (const Fault fault = kernel(buffers, call.dims, task, call.scratch)) return fault;
  }
  return 0;
}

}  // namespace

Fault embedded_launch(Call* call, int32_t step, Kernel kernel, void* const* buffers, int64_t tasks,
                      int64_t flops, int64_t bytes) {
  const StepTimer timer(*call, step, flops, bytes);
  return run_step(*call, kernel, buffers, tasks);
}

}  // namespace ingot::embedded
