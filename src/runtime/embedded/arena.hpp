// Memory that is kept from call to call.
#pragma once

#include <stddef.h>

namespace ingot::embedded {

/// A block of whole cache lines that only grows. All zeros is an empty one.
class Arena {
 public:
  char* data() const { return data_; }
  size_t capacity() const { return capacity_; }

  /// Makes room, or returns false. Growing discards all but the first `kept` bytes.
  bool reserve(size_t bytes, size_t kept = 0) {
    return (data_ && bytes <= capacity_) || (kept > 0 ? extend(bytes, kept) : grow(bytes));
  }
  void release();

 private:
  bool grow(size_t bytes);
  bool extend(size_t bytes, size_t kept);

  char* data_;
  size_t capacity_;
};

}  // namespace ingot::embedded
