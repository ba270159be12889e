#include "../os.hpp"

#include <windows.h>

namespace ingot::embedded {
namespace {

DWORD WINAPI enter_thread(void* thread) {
  static_cast<Thread*>(thread)->body(static_cast<Thread*>(thread)->argument);
  return 0;
}

}  // namespace

int64_t now_in_nanoseconds() {
  constexpr int64_t kSecond = 1'000'000'000;
  LARGE_INTEGER ticks;
  LARGE_INTEGER in_second;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&in_second);
  return ticks.QuadPart / in_second.QuadPart * kSecond +
         ticks.QuadPart % in_second.QuadPart * kSecond / in_second.QuadPart;
}

int64_t roughly_now_in_nanoseconds() { return static_cast<int64_t>(GetTickCount64()) * 1'000'000; }

bool start_thread(Thread& thread) {
  constexpr size_t kStackBytes = 8 << 20;
  thread.handle = reinterpret_cast<uintptr_t>(CreateThread(
      nullptr, kStackBytes, enter_thread, &thread, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
  return thread.handle != 0;
}

void join_thread(Thread& thread) {
  WaitForSingleObject(reinterpret_cast<HANDLE>(thread.handle), INFINITE);
  CloseHandle(reinterpret_cast<HANDLE>(thread.handle));
}

uintptr_t current_thread() { return GetCurrentThreadId(); }
void yield_cpu() { SwitchToThread(); }

void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value) {
  WaitOnAddress(&word, &value, sizeof value, INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

void* allocate_for_this_process(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void release_from_this_process(void* memory, size_t /*bytes*/) {
  VirtualFree(memory, 0, MEM_RELEASE);
}

}  // namespace ingot::embedded

// The loader finds a library's thread-local variables by this table. A compiler's start-up files
// would have it, and an artifact has none.
// NOLINTBEGIN(readability-identifier-naming): the linker knows these names.
extern "C" {
[[gnu::section(".tls")]] char embedded_tls_start = 0;
[[gnu::section(".tls$ZZZ")]] char embedded_tls_end = 0;
ULONG _tls_index = 0;
extern constinit const struct TlsDirectory {
  char* start = &embedded_tls_start;
  char* end = &embedded_tls_end;
  ULONG* index = &_tls_index;
  void* callbacks = nullptr;
  DWORD zero_fill = 0;
  DWORD characteristics = 0;
} _tls_used = {};
}
// NOLINTEND(readability-identifier-naming)
