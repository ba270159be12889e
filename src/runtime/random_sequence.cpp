#include "runtime/random_sequence.hpp"

#include <unistd.h>

#include "base/check.hpp"
#include "ingot/module.hpp"

namespace ingot {
namespace {

constinit SeedSequence seeds_of_process;

}  // namespace

uint64_t system_entropy() {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0)
    fail("the system gives no entropy for the model's draws; set a seed");
  return bits;
}

void SeedSequence::start(std::optional<uint64_t> seed) {
  if (seed) next_ = *seed;
  is_started_ = seed.has_value();
}

std::optional<uint64_t> SeedSequence::next() {
  return is_started_ ? std::optional(next_.fetch_add(INGOT_SEED_STEP)) : std::nullopt;
}

void RandomSequence::set_seed(std::optional<uint64_t> seed) {
  seeds_.start(seed);
  forget_calls();
}

RandomSequence::Key RandomSequence::next() {
  std::optional<uint64_t> seed = seeds_.next();
  if (!seed) seed = seeds_of_process.next();
  return {seed ? *seed : system_entropy(), call_count_++};
}

void set_seed(std::optional<uint64_t> seed) { seeds_of_process.start(seed); }

}  // namespace ingot
