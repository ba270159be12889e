#include "os.hpp"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

namespace ingot::embedded {
namespace {

int64_t read_clock(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void* enter_thread(void* thread) {
  static_cast<Thread*>(thread)->body(static_cast<Thread*>(thread)->argument);
  return nullptr;
}

}  // namespace

int64_t now_in_nanoseconds() { return read_clock(CLOCK_MONOTONIC); }
int64_t roughly_now_in_nanoseconds() { return read_clock(CLOCK_MONOTONIC_COARSE); }

bool start_thread(Thread& thread) {
  // This is what glibc usually gives. musl would give 128 kB.
  constexpr size_t kStackBytes = 8 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const int error = pthread_create(&thread.handle, &attributes, enter_thread, &thread);
  pthread_attr_destroy(&attributes);
  return error == 0;
}

void join_thread(Thread& thread) { pthread_join(thread.handle, nullptr); }
uintptr_t current_thread() { return pthread_self(); }
void yield_cpu() { sched_yield(); }

void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value) {
  syscall(SYS_futex, &word, long{FUTEX_WAIT_PRIVATE}, long{value}, nullptr);
}

void wake_all(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, long{FUTEX_WAKE_PRIVATE}, long{INT_MAX}, nullptr);
}

void* allocate_for_this_process(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_WIPEONFORK);
  return memory;
}

void release_from_this_process(void* memory, size_t bytes) { munmap(memory, bytes); }

}  // namespace ingot::embedded
