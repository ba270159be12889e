// OpenMP's threads spin for milliseconds after each of PyTorch's operators, so threads of our own
// would have to share the cores with them.
#include "openmp.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <map>

#include "runtime/borrowed_threads.hpp"

namespace ingot::python {
namespace {

template <typename Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

/// GCC's, LLVM's and Intel's libraries all have these.
struct OpenMp {
  using Parallel = void(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
  Parallel* parallel = loaded<Parallel>("GOMP_parallel");
  int (*thread_number)() = loaded<int()>("omp_get_thread_num");
  int (*most_threads)() = loaded<int()>("omp_get_max_threads");
};

const OpenMp& openmp() {
  static const OpenMp library;
  return library;
}

void on_openmp_threads(void (*work)(void*, size_t), void* argument, size_t workers) {
  auto body = [&] {
    const size_t worker = openmp().thread_number();
    if (worker < workers) work(argument, worker);
  };
  // A team of another size than PyTorch's would end threads, which it then starts again.
  openmp().parallel([](void* x) { (*static_cast<decltype(body)*>(x))(); }, &body, 0, 0);
}

void run_on_openmp(IngotPool* pool, IngotTask task, void* closure, int64_t count) {
  run_on(on_openmp_threads, std::min(pool->threads, openmp().most_threads()), task, closure, count);
}

}  // namespace

IngotPool* openmp_pool(int32_t threads) {
  static auto& pools = *new std::map<int32_t, IngotPool>;
  if (!openmp().parallel) return nullptr;
  return &pools.try_emplace(threads, IngotPool{sizeof(IngotPool), threads, run_on_openmp})
              .first->second;
}

}  // namespace ingot::python
