// The instructions of emit/gpu/instructions.cu, by the tables and figures of the PTX ISA. What is
// asynchronous happens as late as it may, so a missing wait shows.
#include <bit>
#include <cfloat>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "threads.hpp"

namespace fake_cuda {
namespace {

/// A thread's groups of work that has been started.
class Groups {
 public:
  void add(std::function<void()> work) { open_.push_back(std::move(work)); }
  void end() { ended_.push_back(std::exchange(open_, {})); }
  void await(size_t pending) {
    for (; ended_.size() > pending; ended_.pop_front()) {
      for (const auto& work : ended_.front()) work();
    }
  }
  void drop() {
    open_.clear();
    ended_.clear();
  }

 private:
  std::vector<std::function<void()>> open_;
  std::deque<std::vector<std::function<void()>>> ended_;
};
Groups copies[kMostThreads], products[kMostThreads];

template <typename T>
T read(const void* place) {
  T x;
  memcpy(&x, place, sizeof x);
  return x;
}

constexpr int size_of(Element element) {
  return element == Element::I8 ? 1 : element == Element::TF32 ? 4 : 2;
}

template <Element kElement>
auto value_at(const void* place) {
  if constexpr (kElement == Element::F16) return widen_f16(read<uint16_t>(place));
  if constexpr (kElement == Element::BF16)
    return std::bit_cast<float>(uint32_t{read<uint16_t>(place)} << 16);
  if constexpr (kElement == Element::TF32)
    return std::bit_cast<float>(read<uint32_t>(place) & 0xffffe000);
  if constexpr (kElement == Element::I8) return int{read<int8_t>(place)};
}

/// Of a tile that is swizzled by 128 bytes.
const char* place_in_tile(uint64_t descriptor, bool is_transposed, int line, int byte) {
  if (descriptor >> 62 != 1) fault("a descriptor has another swizzle");
  const auto field = [&](int first_bit) { return (descriptor >> first_bit & 0x3fff) << 4; };
  const int k = byte / 2;
  const uint32_t address =
      field(0) + (is_transposed
                      ? line / 64 * field(16) + k / 8 * field(32) + k % 8 * 128 + line % 64 * 2
                      : line / 8 * field(32) + line % 8 * 128 + byte);
  return shared + (address ^ (address >> 7 & 7) << 4);
}

}  // namespace

void drop_pending_work() {
  copies[threadIdx.x].drop();
  products[threadIdx.x].drop();
}

uint64_t shuffle(uint64_t x, int lane, int line) { return from_warp(x, line)[lane % kWarp]; }

float widen_f16(uint16_t x) {
  const float magnitude = std::bit_cast<float>((x & 0x7fffU) << 13) * 0x1p112F;
  const uint32_t exponent = (x & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | exponent | (x & 0x8000U) << 16);
}

uint32_t round_to_f16(float a, float b) {
  const auto one = [](float x) -> uint32_t {
    return x != x ? 0x7fff : std::bit_cast<uint16_t>(static_cast<_Float16>(x));
  };
  return one(a) | one(b) << 16;
}

uint32_t round_to_bf16(float a, float b) {
  const auto one = [](float x) -> uint32_t {
    const auto bits = std::bit_cast<uint32_t>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return one(a) | one(b) << 16;
}

float min_f32(float a, float b) {
  return a != a || b != b ? NAN : a < b || (a == b && signbit(a)) ? a : b;
}
float max_f32(float a, float b) { return -min_f32(-a, -b); }

float power_of_two(float x) {
  const float y = exp2f(x);
  return y < FLT_MIN ? 0 : y;
}

int dot_bytes(uint32_t a, uint32_t b, int sum) {
  for (int i = 0; i < 32; i += 8) sum += static_cast<int8_t>(a >> i) * static_cast<int8_t>(b >> i);
  return sum;
}

void copy_async(uint32_t to, const void* from, int bytes) {
  if (to % 16 != 0 || (bytes > 0 && reinterpret_cast<uintptr_t>(from) % 16 != 0))
    fault("a copy is not aligned");
  memset(shared + to, 0xff, 16);
  copies[threadIdx.x].add([to, bytes, from] { memcpy(memset(shared + to, 0, 16), from, bytes); });
}
void end_copies() { copies[threadIdx.x].end(); }
void await_copies(int pending) { copies[threadIdx.x].await(pending); }

template <bool kTransposed>
void load_matrices(uint32_t* to, uint32_t row) {
  if (row % 16 != 0) fault("a matrix's row is not aligned");
  struct Row {
    uint16_t halves[8];
  };
  meet_warp(__LINE__);
  const Row* rows = from_warp(read<Row>(shared + row), __LINE__);
  const int group = threadIdx.x % kWarp / 4;
  uint16_t halves[8];
  for (int i = 0; i < 8; ++i) {
    const int column = threadIdx.x % 4 * 2 + i % 2;
    halves[i] =
        rows[i / 2 * 8 + (kTransposed ? column : group)].halves[kTransposed ? group : column];
  }
  memcpy(to, halves, sizeof halves);
}
template void load_matrices<false>(uint32_t*, uint32_t);
template void load_matrices<true>(uint32_t*, uint32_t);

template <Element kElement, typename Sum>
void TensorCore<kElement, Sum>::add(Sum* c, const uint32_t* a, const uint32_t* b) {
  constexpr int kInWord = 4 / size_of(kElement);
  struct Fragments {
    Sum a[4][kInWord], b[2][kInWord];
  } own;
  const auto unpack = [](uint32_t word, Sum* to) {
    for (int i = 0; i < kInWord; ++i, word = uint64_t{word} >> 32 / kInWord)
      to[i] = value_at<kElement>(&word);
  };
  for (int i = 0; i < 4; ++i) unpack(a[i], own.a[i]);
  for (int i = 0; i < 2; ++i) unpack(b[i], own.b[i]);
  const Fragments* all = from_warp(own, __LINE__);
  for (int i = 0; i < 4; ++i) {
    const int row = threadIdx.x % kWarp / 4;
    const int column = threadIdx.x % 4 * 2 + i % 2;
    for (int word = 0; word < 8; ++word) {
      for (int k = 0; k < kInWord; ++k)
        c[i] += all[4 * row + word % 4].a[word / 4 * 2 + i / 2][k] *
                all[4 * column + word % 4].b[word / 4][k];
    }
  }
}

template <Element kElement, typename Sum>
void TensorCore<kElement, Sum>::add_later(Sum* c, int column_tiles, uint64_t a,
                                          bool is_a_transposed, uint64_t b, bool is_b_transposed) {
  meet_warp(__LINE__);
  const int thread = threadIdx.x % (4 * kWarp);
  products[threadIdx.x].add([=] {
    for (int byte = 0; byte < 32; byte += size_of(kElement)) {
      const auto lhs = [&](int half) {
        const int row = thread / kWarp * 16 + half * 8 + thread % kWarp / 4;
        return value_at<kElement>(place_in_tile(a, is_a_transposed, row, byte));
      };
      const Sum rows[] = {lhs(0), lhs(1)};
      for (int i = 0; i < 2 * column_tiles; ++i) {
        const int column = i / 2 * 8 + thread % 4 * 2 + i % 2;
        const Sum rhs = value_at<kElement>(place_in_tile(b, is_b_transposed, column, byte));
        for (int half = 0; half < 2; ++half) c[i / 2 * 4 + half * 2 + i % 2] += rows[half] * rhs;
      }
    }
  });
}
void end_wgmma() { products[threadIdx.x].end(); }
void await_wgmma(int pending) { products[threadIdx.x].await(pending); }

template struct TensorCore<Element::F16, float>;
template struct TensorCore<Element::BF16, float>;
template struct TensorCore<Element::TF32, float>;
template struct TensorCore<Element::I8, int>;

}  // namespace fake_cuda
