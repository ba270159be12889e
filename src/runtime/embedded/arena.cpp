#include "arena.hpp"

#include <string.h>
#include <sys/mman.h>

#include "system.hpp"

namespace ingot::embedded {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

bool deserves_huge_pages(size_t bytes) { return bytes > kHugePage / 2; }

/// The kernel gives huge pages only to aligned ranges, so this maps too much and trims both ends.
char* map_huge_pages(size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  char* data = static_cast<char*>(mapping) + skipped;
  if (skipped > 0) munmap(mapping, skipped);
  munmap(data + bytes, kHugePage - skipped);
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

}  // namespace

bool Arena::grow(size_t bytes) {
  if (bytes > PTRDIFF_MAX) return false;
  release();
  if (deserves_huge_pages(bytes)) {
    bytes = round_up(bytes, kHugePage);
    data_ = map_huge_pages(bytes);
  } else {
    bytes = round_up(bytes > 0 ? bytes : 1, kSharingDistance);
    data_ = static_cast<char*>(aligned_alloc(kSharingDistance, bytes));
  }
  if (data_) capacity_ = bytes;
  return data_ != nullptr;
}

/// Doubles, so that adding row after row takes linear time.
bool Arena::extend(size_t bytes, size_t kept) {
  Arena larger = {};
  if (!larger.grow(bytes > 2 * capacity_ ? bytes : 2 * capacity_)) return false;
  memcpy(larger.data_, data_, kept);
  release();
  *this = larger;
  return true;
}

void Arena::release() {
  if (deserves_huge_pages(capacity_)) {
    munmap(data_, capacity_);
  } else {
    free(data_);
  }
  *this = {};
}

}  // namespace ingot::embedded
