// Lets CUDA source run on the host. The threads of a block are coroutines that take turns.
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>

#define __device__
#define __global__
#define __launch_bounds__(threads, blocks)

struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

constexpr int kMostThreads = 512;
ucontext_t scheduler, contexts[kMostThreads];
char stacks[kMostThreads][1 << 17];
bool is_running;

void __syncthreads() {
  is_running = true;
  swapcontext(&contexts[threadIdx.x], &scheduler);
}

#include "instructions.hpp"

struct Kernel {
  int parameter_count;
  void (*run)(unsigned blocks, unsigned threads, unsigned shared_bytes,
              const unsigned long* parameters);
};

const unsigned long* arguments;

template <auto kKernel, typename... Parameters>
void run_thread() {
  struct Call {
    Call(Parameters... values) { kKernel(values...); }
  };
  const unsigned long* next = arguments;
  Call{(Parameters)*next++...};
}

template <auto kKernel, typename... Parameters>
constexpr Kernel launcher(void (*)(Parameters...)) {
  return {sizeof...(Parameters),
          [](unsigned blocks, unsigned threads, unsigned shared_bytes, const unsigned long* given) {
            arguments = given;
            blockDim.x = threads;
            gridDim.x = blocks;
            for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
              memset(shared, 0xff, sizeof shared);
              for (unsigned i = 0; i < threads; ++i) {
                getcontext(&contexts[i]);
                contexts[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
                contexts[i].uc_link = &scheduler;
                makecontext(&contexts[i], run_thread<kKernel, Parameters...>, 0);
              }
              do {
                is_running = false;
                for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
                  swapcontext(&scheduler, &contexts[threadIdx.x]);
              } while (is_running);
              assert(std::all_of(shared + shared_bytes, std::end(shared),
                                 [](char x) { return x == '\xff'; }));
            }
          }};
}
