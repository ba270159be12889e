#include "cli/report/peak.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <future>
#include <vector>

namespace ingot::cli {
namespace {

/// Enough independent sums to hide the latency of two units, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int64_t kRounds = 1 << 18;
constexpr int kTrials = 100;

/// Returns the count of operations. It is inlined so that it takes its caller's instruction set.
template <int kLanes>
[[gnu::always_inline]] inline double multiply_add() {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma clang fp contract(fast)
#pragma GCC unroll kChains
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kLanes; ++lane) opaque = sum[lane];
  }
  return 2.0 * kLanes * kChains * kRounds;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double multiply_add_512() { return multiply_add<16>(); }
[[gnu::target("avx2,fma")]] double multiply_add_256() { return multiply_add<8>(); }
#endif

double multiply_add_widest() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return multiply_add_512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_add_256();
#endif
  return multiply_add<4>();
}

}  // namespace

double measure_core_peak() {
  // The best of many short trials is one that nothing interrupted.
  double peak = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = multiply_add_widest();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    peak = std::max(peak, operations / time.count());
  }
  return peak;
}

double measure_memory_bandwidth(int threads) {
  constexpr size_t kBytes = 512 << 20;
  constexpr int kPasses = 3;
  const std::vector<char> memory(kBytes, 1);
  const size_t share = kBytes / threads;
  double bandwidth = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::future<const void*>> searches(threads);
    for (size_t i = 0; i < searches.size(); ++i)
      searches[i] = std::async(std::launch::async, [&, i]() -> const void* {
        return std::memchr(&memory[i * share], 0, share);
      });
    searches.clear();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    bandwidth = std::max(bandwidth, kBytes / time.count());
  }
  return bandwidth;
}

}  // namespace ingot::cli
