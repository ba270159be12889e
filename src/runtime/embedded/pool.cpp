// The caller of a run deals each worker a contiguous share of the tasks, so that consecutive steps
// find their rows in the same core's cache. A worker takes its own from the front, then steals
// others' from the back. The run ends when its tasks are done, whoever did them: nobody waits for
// a worker that is asleep, descheduled or could not be started.
#include "pool.hpp"

#include <limits.h>

#include "system.hpp"

namespace ingot::embedded {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr auto kAcquire = std::memory_order_acquire;
constexpr auto kRelease = std::memory_order_release;

/// Spins for long enough to bridge the gaps between a model's steps. Returns what `ready` last did.
template <typename Ready>
bool spin_until(const Ready& ready) {
  constexpr int64_t kSpinNanoseconds = 200'000;
  constexpr int kSpinsPerClockReading = 64;
  for (int64_t deadline = 0;;) {
    for (int i = 0; i < kSpinsPerClockReading; ++i) {
      if (ready()) return true;
      relax();
    }
    const int64_t now = now_in_nanoseconds();
    if (deadline == 0) deadline = now + kSpinNanoseconds;
    if (now >= deadline) return false;
  }
}

/// Where idle workers sleep. Ringing costs a system call only if one does.
class Alarm {
 public:
  template <typename Ready>
  void sleep_until(const Ready& ready) {
    while (!ready()) {
      const uint32_t armed = word_.fetch_or(kArmed) | kArmed;
      std::atomic_thread_fence(std::memory_order_seq_cst);
      if (!ready()) wait_while_equal(word_, armed);
    }
  }

  /// For one thread at a time, after it has made the sleepers ready.
  void ring() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const uint32_t word = word_.load(kRelaxed);
    if (!(word & kArmed)) return;
    word_.store(word + 1);
    wake_all(word_);
  }

 private:
  /// The other bits count the rings.
  static constexpr uint32_t kArmed = 1;
  std::atomic<uint32_t> word_;
};

struct Job {
  IngotTask task;
  void* closure;
  /// The index of the task that shares call 0.
  int64_t first;
};

/// The tasks of a worker that nobody has taken yet.
struct alignas(uint64_t) Share {
  uint32_t begin;
  uint32_t end;
};

enum class End { Front, Back };

struct Team;

/// All that a worker needs to start is in the one cache line that it spins on.
struct alignas(kSharingDistance) Worker {
  std::atomic<Share> share;
  /// Changes with each run, and when the pool stops.
  std::atomic<uint64_t> round;
  /// How many workers were dealt tasks.
  std::atomic<int32_t> active;
  /// May be read only with a task in hand, which keeps the run from ending.
  Job job;
  Team* team;
  Thread thread;

  /// Runs tasks of this worker's share on `runner` while there are any. Returns their count.
  uint32_t drain(End from, int32_t runner) {
    uint32_t done = 0;
    Share left = share.load(kRelaxed);
    while (left.begin < left.end) {
      Share rest = left;
      const uint32_t index = from == End::Front ? rest.begin++ : --rest.end;
      if (!share.compare_exchange_weak(left, rest, kAcquire, kRelaxed)) continue;
      job.task(job.closure, job.first + index, runner);
      ++done;
      left = rest;
    }
    return done;
  }
};

/// All that changes in a pool; the Workers follow it. It starts as zeros, and the kernel makes it
/// zeros again in the child of a fork, which so starts threads of its own.
struct Team {
  alignas(kSharingDistance) std::atomic<bool> busy;
  uint64_t round;
  /// Workers 1 to `started` have threads.
  int32_t started;
  alignas(kSharingDistance) std::atomic<uint32_t> unfinished;
  alignas(kSharingDistance) Alarm alarm;
  std::atomic<bool> stopping;

  static size_t bytes(int32_t threads) { return sizeof(Team) + threads * sizeof(Worker); }
  Worker* workers() { return reinterpret_cast<Worker*>(this + 1); }

  void work(int32_t self) {
    const int32_t active = workers()[self].active.load(kRelaxed);
    if (self >= active) return;
    for (int32_t step = 0; step < active; ++step) {
      const int32_t owner = self + step < active ? self + step : self + step - active;
      const uint32_t done = workers()[owner].drain(step == 0 ? End::Front : End::Back, self);
      if (done > 0 && unfinished.fetch_sub(done, kRelease) == done) return;
    }
  }

  static void serve(void* argument) {
    Worker& worker = *static_cast<Worker*>(argument);
    Team& team = *worker.team;
    const auto self = static_cast<int32_t>(&worker - team.workers());
    uint64_t seen = 0;
    const auto called = [&] { return worker.round.load(kAcquire) != seen; };
    while (true) {
      if (!spin_until(called)) team.alarm.sleep_until(called);
      seen = worker.round.load(kAcquire);
      if (team.stopping.load(kRelaxed)) return;
      team.work(self);
    }
  }

  void start(int32_t threads) {
    for (; started + 1 < threads; ++started) {
      Worker& worker = workers()[started + 1];
      worker.team = this;
      worker.thread = {serve, &worker};
      if (!start_thread(worker.thread)) break;
    }
  }

  void run(const Job& job, uint32_t count, int32_t threads) {
    if (round == 0) start(threads);
    ++round;
    unfinished.store(count, kRelaxed);
    const uint32_t team_size = started + 1;
    const uint32_t active = count < team_size ? count : team_size;
    const uint32_t each = count / active;
    const uint32_t extra = count % active;
    for (uint32_t i = 0, dealt = 0; i < team_size; ++i) {
      const uint32_t size = i < active ? each + (i < extra) : 0;
      Worker& worker = workers()[i];
      worker.job = job;
      worker.active.store(static_cast<int32_t>(active), kRelaxed);
      worker.share.store({dealt, dealt + size}, kRelease);
      worker.round.store(round, kRelease);
      dealt += size;
    }
    alarm.ring();
    work(0);
    const auto finished = [&] { return unfinished.load(kAcquire) == 0; };
    if (spin_until(finished)) return;
    // The worker that holds the last task may be waiting for this very CPU.
    while (!finished()) yield_cpu();
  }

  void stop() {
    stopping.store(true, kRelaxed);
    for (int32_t i = 1; i <= started; ++i) workers()[i].round.store(round + 1, kRelease);
    alarm.ring();
    for (int32_t i = 1; i <= started; ++i) join_thread(workers()[i].thread);
  }
};

struct Pool {
  IngotPool abi;
  Team* team;
};

void run_tasks(IngotPool* pool, IngotTask task, void* closure, int64_t count) {
  Team& team = *reinterpret_cast<Pool*>(pool)->team;
  if (count <= 1 || pool->threads == 1 || team.busy.exchange(true, kAcquire)) {
    for (int64_t index = 0; index < count; ++index) task(closure, index, 0);
    return;
  }
  for (int64_t first = 0; first < count;) {
    const auto batch = static_cast<uint32_t>(count - first < UINT_MAX ? count - first : UINT_MAX);
    team.run({task, closure, first}, batch, pool->threads);
    first += batch;
  }
  team.busy.store(false, kRelease);
}

void destroy_pool(IngotPool* pool) {
  Team* team = reinterpret_cast<Pool*>(pool)->team;
  team->stop();
  release_from_this_process(team, Team::bytes(pool->threads));
  free(pool);
}

}  // namespace

IngotPool* new_pool(int32_t threads) {
  Pool* pool = allocate_zeroed<Pool>();
  if (!pool) return nullptr;
  void* team = allocate_for_this_process(Team::bytes(threads));
  if (!team) {
    free(pool);
    return nullptr;
  }
  *pool = {{sizeof(IngotPool), threads, run_tasks, destroy_pool}, static_cast<Team*>(team)};
  return &pool->abi;
}

}  // namespace ingot::embedded
