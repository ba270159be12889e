// Lets CUDA source run on the host. The threads of a block are coroutines that take turns.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

struct {
  unsigned x;
} threadIdx, blockIdx, blockDim;

constexpr int kMostThreads = 256;
ucontext_t scheduler, contexts[kMostThreads];
char stacks[kMostThreads][1 << 16];
bool is_running;

void __syncthreads() {
  is_running = true;
  swapcontext(&contexts[threadIdx.x], &scheduler);
}

void atomicCAS(int* word, int expected, int value) { *word = *word == expected ? value : *word; }

/// mma.sync, by the tables of fragments in the PTX ISA. All warps come here together.
void emulate_mma(const char* type, float* c, const unsigned* a, const unsigned* b) {
  static float left[kMostThreads / 32][16][16];
  static float right[kMostThreads / 32][16][8];
  const bool is_tf32 = strcmp(type, "f32") == 0;
  const auto element = [&](const unsigned* fragment, int i) -> float {
    const unsigned short half = fragment[i / 2] >> 16 * (i % 2);
    if (strcmp(type, "f16") == 0) return __builtin_bit_cast(_Float16, half);
    return __builtin_bit_cast(float, is_tf32 ? fragment[i] & 0xffffe000 : unsigned{half} << 16);
  };
  const int warp = threadIdx.x / 32, group = threadIdx.x % 32 >> 2, in_group = threadIdx.x % 4;
  if (is_tf32) {
    for (int i = 0; i < 4; ++i)
      left[warp][i == 0 || i == 2 ? group : group + 8][i < 2 ? in_group : in_group + 4] =
          element(a, i);
    for (int i = 0; i < 2; ++i) right[warp][in_group + 4 * i][group] = element(b, i);
  } else {
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      left[warp][row][in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(a, i);
    }
    for (int i = 0; i < 4; ++i)
      right[warp][in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(b, i);
  }
  __syncthreads();
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < (is_tf32 ? 8 : 16); ++k)
      c[i] += left[warp][i < 2 ? group : group + 8][k] * right[warp][k][in_group * 2 + (i & 1)];
  }
  __syncthreads();
}

struct Kernel {
  int parameter_count;
  void (*run)(unsigned blocks, unsigned threads, const unsigned long* parameters);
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
  return {sizeof...(Parameters), [](unsigned blocks, unsigned threads, const unsigned long* given) {
            arguments = given;
            blockDim.x = threads;
            for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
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
            }
          }};
}
