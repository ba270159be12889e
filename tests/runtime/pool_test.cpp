#include "runtime/embedded/pool.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "support/folder.hpp"

namespace ingot::embedded {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

class TestPool {
 public:
  explicit TestPool(int threads) : pool_(new_pool(threads)) {}
  ~TestPool() { pool_->destroy(pool_); }

  template <typename Body>
  void run(int64_t count, Body body) {
    const IngotTask task = [](void* closure, int64_t index, int32_t worker) {
      (*static_cast<Body*>(closure))(index, worker);
    };
    pool_->run(pool_, task, &body, count);
  }

  /// Whether each task ran once, and no worker was in two at a time.
  bool runs_correctly(int64_t count) {
    std::vector<int> runs(count);
    std::vector<std::atomic<bool>> working(pool_->threads);
    run(count, [&](int64_t index, int32_t worker) {
      runs.at(index) += working.at(worker).exchange(true, std::memory_order_relaxed) ? 100 : 1;
      working[worker].store(false, std::memory_order_relaxed);
    });
    return std::ranges::count(runs, 1) == count;
  }

  /// Ends only once every worker takes part. Returns the task that each began with.
  std::vector<int64_t> meet(int64_t count) {
    std::vector<int64_t> first(pool_->threads, -1);
    std::latch everyone(pool_->threads);
    run(count, [&](int64_t index, int32_t worker) {
      if (first[worker] >= 0) return;
      first[worker] = index;
      everyone.arrive_and_wait();
    });
    return first;
  }

 private:
  IngotPool* pool_;
};

TEST(Pool, RunsEachTaskOnce) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 3, 8}) {
    TestPool pool(threads);
    for (int i = 0; i < 3000; ++i) {
      const int64_t count = random() % (i % 50 == 0 ? 5000 : 20);
      ASSERT_TRUE(pool.runs_correctly(count)) << count << " tasks on " << threads;
    }
  }
}

TEST(Pool, WorkersBeginWithContiguousShares) {
  EXPECT_THAT(TestPool(4).meet(10), ElementsAre(0, 3, 6, 8));
}

TEST(Pool, OthersTakeTheShareOfAWorkerThatIsHeldUp) {
  std::latch caller_began(1);
  std::latch rest_done(99);
  std::vector<int32_t> workers(100);
  TestPool(2).run(100, [&](int64_t index, int32_t worker) {
    workers[index] = worker;
    if (index == 0) {
      caller_began.count_down();
      rest_done.wait();
    } else {
      caller_began.wait();
      rest_done.count_down();
    }
  });
  EXPECT_EQ(std::ranges::count(workers, 1), 99);
}

TEST(Pool, WakesWorkersWhereverTheyAreInFallingAsleep) {
  TestPool pool(3);
  for (auto pause = 0us; pause < 600us; pause += 3us) {
    std::this_thread::sleep_for(pause);
    ASSERT_THAT(pool.meet(3), ElementsAre(0, 1, 2));
  }
}

std::atomic<bool> frozen;

TEST(Pool, DoesNotWaitForAWorkerThatHasNoTask) {
  TestPool pool(2);
  pthread_t helper{};
  std::latch both(2);
  pool.run(2, [&](int64_t, int32_t worker) {
    if (worker == 1) helper = pthread_self();
    both.arrive_and_wait();
  });
  const auto previous = std::signal(SIGUSR1, [](int) {
    frozen = true;
    while (frozen) sched_yield();
  });
  pthread_kill(helper, SIGUSR1);
  while (!frozen) sched_yield();
  std::vector<int32_t> workers(10, -1);
  pool.run(10, [&](int64_t index, int32_t worker) { workers[index] = worker; });
  frozen = false;
  std::signal(SIGUSR1, previous);
  EXPECT_THAT(workers, Each(0));
}

TEST(Pool, StartsThreadsOnlyForARunOfSeveralTasks) {
  const auto before = entries_in("/proc/self/task");
  TestPool pool(4);
  std::thread::id runner;
  pool.run(1, [&](int64_t, int32_t) { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());
  // Threads that an earlier test joined may linger in the list.
  EXPECT_LE(entries_in("/proc/self/task"), before);
}

TEST(Pool, ASecondCallerRunsItsTasksItself) {
  TestPool pool(2);
  std::vector<std::thread::id> runners(5);
  std::thread::id second_caller;
  pool.run(2, [&](int64_t outer, int32_t) {
    if (outer != 0) return;
    std::jthread([&] {
      second_caller = std::this_thread::get_id();
      pool.run(5, [&](int64_t index, int32_t) { runners[index] = std::this_thread::get_id(); });
    }).join();
  });
  EXPECT_THAT(runners, Each(second_caller));
}

TEST(Pool, ServesManyCallersAtOnce) {
  TestPool pool(3);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int i = 0; i < 2000; ++i) ASSERT_TRUE(pool.runs_correctly(i % 17));
    });
  }
}

TEST(Pool, TheChildOfAForkHasWorkersOfItsOwn) {
  auto pool = std::make_unique<TestPool>(3);
  pool->meet(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool works = pool->meet(3) == std::vector<int64_t>{0, 1, 2} && pool->runs_correctly(100);
    pool.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(pool->meet(3), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace ingot::embedded
