// The instructions of emit/gpu/instructions.cu, by the tables and figures of the PTX ISA. All warps
// come to each together. What is asynchronous happens as late as it may, so a missing wait shows.
#include <deque>
#include <functional>
#include <vector>

#define INGOT_EMULATED
#define HELPER static inline

using std::max;
using std::min;

alignas(1024) char shared[227 << 10];
uint32_t shared_address(const void* p) { return static_cast<const char*>(p) - shared; }

void __trap() { abort(); }
void atomicCAS(int* word, int expected, int value) { *word = *word == expected ? value : *word; }
void prefetch(const void*) {}
void await_earlier_kernels() {}

float widen_f16(uint16_t x) { return __builtin_bit_cast(_Float16, x); }
uint32_t round_to_f16(float a, float b) {
  return __builtin_bit_cast(uint16_t, (_Float16)a) | __builtin_bit_cast(uint16_t, (_Float16)b)
                                                         << 16;
}
uint32_t round_to_bf16(float a, float b) {
  const auto one = [](float x) -> uint32_t {
    const auto bits = __builtin_bit_cast(uint32_t, x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return one(a) | one(b) << 16;
}
float min_f32(float a, float b) { return a != a || b != b ? NAN : fminf(a, b); }
float max_f32(float a, float b) { return a != a || b != b ? NAN : fmaxf(a, b); }
float power_of_two(float x) { return exp2f(x); }
int dot_bytes(uint32_t a, uint32_t b, int sum) {
  for (int i = 0; i < 32; i += 8) sum += int8_t(a >> i) * int8_t(b >> i);
  return sum;
}

/// What each thread of this one's warp has given, until the next call with that type.
template <typename T>
const T* from_warp(const T& own) {
  static T all[kMostThreads];
  __syncthreads();
  all[threadIdx.x] = own;
  __syncthreads();
  return all + threadIdx.x / 32 * 32;
}

template <typename T>
T __shfl_sync(unsigned, T x, int lane) {
  return from_warp(x)[lane];
}
template <typename T>
T __shfl_xor_sync(unsigned, T x, int distance) {
  return from_warp(x)[threadIdx.x % 32 ^ distance];
}

/// A thread's groups of work that has been started.
struct Groups {
  void add(std::function<void()> work) { all.back().push_back(work); }
  void end() { all.emplace_back(); }
  void await(int pending) {
    for (; all.size() > pending + 1; all.pop_front()) {
      for (const auto& work : all.front()) work();
    }
  }

  std::deque<std::vector<std::function<void()>>> all{1};
};
Groups copies[kMostThreads], products[kMostThreads];

void copy_async(uint32_t to, const void* from, int bytes) {
  assert(to % 16 == 0 && (bytes == 0 || (uintptr_t)from % 16 == 0));
  memset(shared + to, 0xff, 16);
  copies[threadIdx.x].add([=] { memcpy(memset(shared + to, 0, 16), from, bytes); });
}
void end_copies() { copies[threadIdx.x].end(); }
template <int kPending>
void await_copies() {
  copies[threadIdx.x].await(kPending);
}

template <bool kTransposed>
void load_matrices(uint32_t* to, uint32_t row) {
  const uint32_t* rows = from_warp(row);
  const int group = threadIdx.x % 32 / 4, in_group = threadIdx.x % 4;
  uint16_t halves[8];
  for (int i = 0; i < 8; ++i) {
    const int column = 2 * in_group + i % 2;
    const char* from = shared + rows[i / 2 * 8 + (kTransposed ? column : group)];
    memcpy(&halves[i], from + 2 * (kTransposed ? group : column), 2);
  }
  memcpy(to, halves, sizeof halves);
}

template <typename Element, typename SumType, SumType (*kValue)(Element)>
struct Mma {
  using Sum = SumType;
  static constexpr int kSize = sizeof(Element);

  static Sum value_at(const void* place) {
    Element x;
    memcpy(&x, place, sizeof x);
    return kValue(x);
  }

  static void add(Sum* c, const uint32_t* a, const uint32_t* b) {
    struct Fragments {
      char a[4][4], b[2][4];
    } own;
    memcpy(own.a, a, sizeof own.a);
    memcpy(own.b, b, sizeof own.b);
    const Fragments* all = from_warp(own);
    for (int i = 0; i < 4; ++i) {
      const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + i % 2;
      for (int byte = 0; byte < 32; byte += kSize) {
        const int thread = byte % 16 / 4, half = byte / 16;
        c[i] += value_at(&all[4 * row + thread].a[2 * half + i / 2][byte % 4]) *
                value_at(&all[4 * column + thread].b[half][byte % 4]);
      }
    }
  }
};
float widen_bf16(uint16_t x) { return __builtin_bit_cast(float, uint32_t{x} << 16); }
float widen_tf32(uint32_t x) { return __builtin_bit_cast(float, x & 0xffffe000); }
int widen_i8(int8_t x) { return x; }
using Mma_f16 = Mma<uint16_t, float, widen_f16>;
using Mma_bf16 = Mma<uint16_t, float, widen_bf16>;
using Mma_f32 = Mma<uint32_t, float, widen_tf32>;
using Mma_i8 = Mma<int8_t, int, widen_i8>;

#ifdef HAS_WGMMA
template <typename Mma, int kColumnTiles, bool kLhsTransposed, bool kRhsTransposed>
struct Wgmma {
  static typename Mma::Sum element(uint64_t descriptor, bool is_transposed, int line, int k) {
    assert(descriptor >> 62 == 1);
    const auto field = [&](int first_bit) { return (descriptor >> first_bit & 0x3fff) << 4; };
    const uint32_t address =
        field(0) + (is_transposed
                        ? line / 64 * field(16) + k / 8 * field(32) + k % 8 * 128 + line % 64 * 2
                        : line / 8 * field(32) + line % 8 * 128 + k * Mma::kSize);
    return Mma::value_at(shared + (address ^ (address >> 7 & 7) << 4));
  }

  static void add(typename Mma::Sum* c, uint64_t a, uint64_t b) {
    const int thread = threadIdx.x % 128;
    products[threadIdx.x].add([=] {
      for (int i = 0; i < 4 * kColumnTiles; ++i) {
        const int row = thread / 32 * 16 + i / 2 % 2 * 8 + thread % 32 / 4;
        const int column = i / 4 * 8 + thread % 4 * 2 + i % 2;
        for (int k = 0; k < 32 / Mma::kSize; ++k)
          c[i] += element(a, kLhsTransposed, row, k) * element(b, kRhsTransposed, column, k);
      }
    });
  }
};
void show_tiles_to_wgmma() {}
void begin_wgmma() {}
void end_wgmma() { products[threadIdx.x].end(); }
template <int kPending>
void await_wgmma() {
  products[threadIdx.x].await(kPending);
}
void pin(auto&) {}
#endif
