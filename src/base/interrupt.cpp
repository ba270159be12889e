#include "base/interrupt.hpp"

#include <cstdint>
#include <ctime>

namespace ingot {
namespace {

void (*interrupt_check)() = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void check_for_interrupt() {
  constexpr int64_t kMillisecondsApart = 25;
  if (!interrupt_check) return;
  thread_local int64_t next = 0;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (now < next) return;
  next = now + kMillisecondsApart;
  interrupt_check();
}

}  // namespace ingot
