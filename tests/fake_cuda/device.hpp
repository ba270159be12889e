// What CUDA source needs to compile for the host, in place of emit/gpu/instructions.cu. Every
// module includes it, so whatever takes long to compile is in the driver.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define INGOT_EMULATED
#define HELPER static inline
#define __device__
#define __global__
#define __launch_bounds__(threads, blocks)

namespace fake_cuda {

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads(int line = __builtin_LINE());
uint64_t shuffle(uint64_t x, int lane, int line);

template <typename T>
auto __shfl_sync(unsigned, T x, int lane, int line = __builtin_LINE()) {
  auto promoted = +x;
  uint64_t bits = 0;
  memcpy(&bits, &promoted, sizeof promoted);
  bits = shuffle(bits, lane, line);
  memcpy(&promoted, &bits, sizeof promoted);
  return promoted;
}
template <typename T>
auto __shfl_xor_sync(unsigned mask, T x, int distance, int line = __builtin_LINE()) {
  return __shfl_sync(mask, x, threadIdx.x % 32 ^ distance, line);
}

constexpr int kMostSharedBytes = 227 << 10;
extern char shared[kMostSharedBytes];
inline uint32_t shared_address(const void* p) { return static_cast<const char*>(p) - shared; }

inline void __trap() { __builtin_trap(); }
inline void atomicCAS(int* word, int expected, int value) {
  if (*word == expected) *word = value;
}
inline void prefetch(const void*) {}
inline void await_earlier_kernels() {}

template <typename T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
T max(T a, T b) {
  return a < b ? b : a;
}

float widen_f16(uint16_t x);
uint32_t round_to_f16(float a, float b);
uint32_t round_to_bf16(float a, float b);
float min_f32(float a, float b);
float max_f32(float a, float b);
float power_of_two(float x);
int dot_bytes(uint32_t a, uint32_t b, int sum);

void copy_async(uint32_t to, const void* from, int bytes);
void end_copies();
void await_copies(int pending);
template <int kPending>
void await_copies() {
  await_copies(kPending);
}

template <bool kTransposed>
void load_matrices(uint32_t* to, uint32_t row);

enum class Element { F16, BF16, TF32, I8 };

template <Element kElement, typename SumType>
struct TensorCore {
  using Sum = SumType;
  /// `mma.sync`.
  static void add(Sum* c, const uint32_t* a, const uint32_t* b);
  /// `wgmma`, which takes descriptors of tiles.
  static void add_later(Sum* c, int column_tiles, uint64_t a, bool is_a_transposed, uint64_t b,
                        bool is_b_transposed);
};
using Mma_f16 = TensorCore<Element::F16, float>;
using Mma_bf16 = TensorCore<Element::BF16, float>;
using Mma_f32 = TensorCore<Element::TF32, float>;
using Mma_i8 = TensorCore<Element::I8, int>;

template <typename Mma, int kColumnTiles, bool kLhsTransposed, bool kRhsTransposed>
struct Wgmma {
  static void add(typename Mma::Sum* c, uint64_t a, uint64_t b) {
    Mma::add_later(c, kColumnTiles, a, kLhsTransposed, b, kRhsTransposed);
  }
};
inline void show_tiles_to_wgmma() {}
inline void begin_wgmma() {}
void end_wgmma();
void await_wgmma(int pending);
template <int kPending>
void await_wgmma() {
  await_wgmma(kPending);
}
void pin(auto&) {}

/// What a module tells the driver of each kernel.
struct Kernel {
  int parameter_count;
  const bool* is_pointer;
  void (*run_thread)(const uint64_t* parameters);
};

template <typename T>
constexpr bool kIsPointer = false;
template <typename T>
constexpr bool kIsPointer<T*> = true;
template <typename... Parameters>
constexpr bool kArePointers[] = {kIsPointer<Parameters>...};

template <auto kKernel, typename... Parameters>
constexpr Kernel kernel_of(void (*)(Parameters...)) {
  return {sizeof...(Parameters), kArePointers<Parameters...>, [](const uint64_t* next) {
            // Only braces evaluate their arguments in order.
            struct Call {
              Call(Parameters... values) { kKernel(values...); }
            };
            const Call call{(Parameters)*next++...};
          }};
}

}  // namespace fake_cuda

using namespace fake_cuda;
