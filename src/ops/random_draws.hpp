// Ingot's own generator. A draw is a hash of a stream, the call's key, the counters of the loops
// around it and the element's position, so it doesn't depend on threads or on the schedule.
#pragma once

#include <numbers>
#include <string_view>

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// The number at `position` in the sequence of SplitMix64 that starts from `state`.
template <typename T>
T split_mix(const T& state, const T& position) {
  T x = state + (position + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// The stream that a name picks within another.
inline uint64_t named_stream(uint64_t stream, std::string_view name) {
  stream = split_mix<uint64_t>(stream, name.size());
  for (const uint8_t byte : name) stream = split_mix<uint64_t>(stream, byte);
  return stream;
}

/// The two uint64 that change from call to call.
enum class CallKey : uint8_t { Seed, Count };

inline Value call_key(Graph& graph, CallKey which, uint64_t added = 0) {
  const size_t first = which == CallKey::Count ? kKeyDigits : 0;
  const Values digits = transformed(part(graph.add_random_key(), first, first + kKeyDigits),
                                    [&](const Sym& digit) { return dim_value(graph, digit); });
  return map(digits, [&](const Exprs& x) {
    Expr key = x[0].literal({DType::U64, added});
    for (int k = 0; k < kKeyDigits; ++k) key = key + (cast(x[k], DType::U64) << k * kKeyDigitBits);
    return key;
  });
}

/// The draws of one operator. Those with another stream or `use` are independent.
struct RandomDraws {
  Value key;
  uint64_t stream;

  /// As uint64.
  Value bits(const Shape& shape, uint64_t use = 0) const {
    Graph& graph = key.graph();
    Values counters{key};
    for (const Sym& i : graph.iterations()) counters.push_back(dim_value(graph, i));
    counters.push_back(iota(graph, shape, [&](const Index& i) { return linearize(i, shape); }));
    return map(counters, [&](const Exprs& x) {
      Expr hash = x[0].literal({DType::U64, split_mix(stream, use)});
      for (const Expr counter : x) hash = split_mix(hash, cast(counter, DType::U64));
      return hash;
    });
  }

  /// In float32 unless `type` is float64, strictly between 0 and 1. They are finest near 0, so that
  /// is where the tails of other distributions come from.
  Value uniform(const Shape& shape, DType type, uint64_t use = 0) const {
    const bool is_double = type == DType::F64;
    return map(bits(shape, use), [&](Expr x) {
      const Expr u =
          cast(cast(x >> 1 | 1, DType::I64), is_double ? DType::F64 : DType::F32) * 0x1p-63;
      return minimum(u, 1 - (is_double ? 0x1p-53 : 0x1p-24));
    });
  }

  /// In the same type, with a mean of 0 and a variance of 1, by the Box-Muller transform.
  Value normal(const Shape& shape, DType type) const {
    return map({uniform(shape, type, 0), uniform(shape, type, 1)}, [](const Exprs& u) {
      return sqrt(-2 * log(u[0])) * cos(2 * std::numbers::pi * u[1]);
    });
  }

  /// In the same type, with a mean of 1. It is -log(1 - u), whose series keeps the precision of a
  /// small u. An AVR has no log1p.
  Value exponential(const Shape& shape, DType type) const {
    return map(uniform(shape, type), [](Expr u) {
      return where(less(u, 0x1p-8), u + u * u * (0.5 + u * (1.0 / 3)), -log(1 - u));
    });
  }
};

}  // namespace ingot
