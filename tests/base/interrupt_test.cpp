#include "base/interrupt.hpp"

#include <gtest/gtest.h>

#include <future>
#include <thread>

namespace ingot::test {
namespace {

struct Interrupted {};

TEST(AbandonableWork, GivesItsResultOrItsError) {
  EXPECT_EQ(run_abandonably([] { return "done"; }), "done");
  EXPECT_THROW(run_abandonably([]() -> std::string { throw std::range_error(""); }),
               std::range_error);
}

/// The work can't end before the interrupt has come through.
void abandon_work_and_exit() {
  set_interrupt_check([] { throw Interrupted(); });
  std::promise<void> release;
  try {
    run_abandonably([released = release.get_future().share()] {
      released.wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      std::fputs("the work ended", stderr);
      return "";
    });
  } catch (const Interrupted&) {
    release.set_value();
    std::exit(7);
  }
}

TEST(AbandonableWork, IsLeftAtAnInterruptAndAwaitedAtExit) {
  EXPECT_EXIT(abandon_work_and_exit(), testing::ExitedWithCode(7), "the work ended");
}

}  // namespace
}  // namespace ingot::test
