// What the random operators of each call draw by. Nothing here locks, so calls never wait for it.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace ingot {

uint64_t system_entropy();

/// The seeds that a context takes in turn after its `set_seed`.
class SeedSequence {
 public:
  void start(std::optional<uint64_t> seed);
  /// None if it was started with none.
  std::optional<uint64_t> next();

 private:
  std::atomic<uint64_t> next_ = 0;
  std::atomic<bool> is_started_ = false;
};

/// One sequence of calls, whichever contexts and modules serve them.
class RandomSequence {
 public:
  struct Key {
    uint64_t seed;
    uint64_t call_count;
  };

  explicit RandomSequence(std::optional<uint64_t> seed) { set_seed(seed); }

  void set_seed(std::optional<uint64_t> seed);
  void forget_calls() { call_count_ = 0; }
  /// The seed is its own, or else the process's, or else entropy.
  Key next();

 private:
  SeedSequence seeds_;
  std::atomic<uint64_t> call_count_ = 0;
};

}  // namespace ingot
