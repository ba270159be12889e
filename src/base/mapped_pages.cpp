#include "base/mapped_pages.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "base/interrupt.hpp"

namespace ingot {
namespace {

/// A page fault may map so much around the byte that was read.
constexpr uintptr_t kFaultAround = 2 << 20;

struct Mappings {
  std::mutex mutex;
  /// Where each ends, by where it starts.
  std::map<uintptr_t, uintptr_t> ends;
};

/// It is never destroyed, since a file may stay mapped until the process ends.
Mappings& mappings() {
  static Mappings* const all = [] {
    const auto unlock = [] { mappings().mutex.unlock(); };
    pthread_atfork([] { mappings().mutex.lock(); }, unlock, unlock);
    return new Mappings;
  }();
  return *all;
}

uintptr_t address_of(std::span<const std::byte> bytes) {
  return reinterpret_cast<uintptr_t>(bytes.data());
}

}  // namespace

void remember_mapping(std::span<const std::byte> mapping) {
  const std::lock_guard lock(mappings().mutex);
  mappings().ends[address_of(mapping)] = address_of(mapping) + mapping.size();
}

void forget_mapping(std::span<const std::byte> mapping) {
  const std::lock_guard lock(mappings().mutex);
  mappings().ends.erase(address_of(mapping));
}

void release_pages(std::span<const std::byte> bytes) {
  const uintptr_t start = address_of(bytes);
  const std::lock_guard lock(mappings().mutex);
  const auto next = mappings().ends.upper_bound(start);
  if (bytes.empty() || next == mappings().ends.begin()) return;
  const auto mapping = std::prev(next);
  if (mapping->second <= start) return;
  const uintptr_t first = std::max(mapping->first, start / kFaultAround * kFaultAround);
  const uintptr_t end =
      std::min(mapping->second, ((start + bytes.size()) / kFaultAround + 1) * kFaultAround);
  madvise(const_cast<std::byte*>(bytes.data()) - (start - first), end - first, MADV_DONTNEED);
}

void read_in_pieces(std::span<const std::byte> bytes,
                    const std::function<void(std::span<const std::byte>)>& read) {
  while (!bytes.empty()) {
    check_for_interrupt();
    const auto piece = bytes.first(std::min(bytes.size(), kBytesBetweenChecks));
    read(piece);
    release_pages(piece);
    bytes = bytes.subspan(piece.size());
  }
}

}  // namespace ingot
