// A session doesn't tell its count of threads, so the tasks are dealt to one worker for each CPU.
#include "provider/session_threads.hpp"

#include <algorithm>
#include <thread>

#include "provider/ort.hpp"
#include "runtime/borrowed_threads.hpp"

namespace ingot::provider {
namespace {

constexpr int32_t kMostWorkers = 256;

thread_local const OrtKernelContext* current_kernel = nullptr;

void on_session_threads(void (*work)(void*, size_t), void* argument, size_t workers) {
  ort::api().ReleaseStatus(
      ort::api().KernelContext_ParallelFor(current_kernel, work, workers, 0, argument));
}

void run_on_session(IngotPool* pool, IngotTask task, void* closure, int64_t count) {
  run_on(on_session_threads, pool->threads, task, closure, count);
}

}  // namespace

IngotPool* session_pool() {
  static IngotPool pool{
      .struct_size = sizeof(IngotPool),
      .threads = std::clamp<int32_t>(std::thread::hardware_concurrency(), 1, kMostWorkers),
      .run = run_on_session};
  return &pool;
}

SessionThreads::SessionThreads(const OrtKernelContext* kernel) { current_kernel = kernel; }
SessionThreads::~SessionThreads() { current_kernel = nullptr; }

}  // namespace ingot::provider
