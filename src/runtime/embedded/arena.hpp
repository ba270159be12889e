// Memory that is kept from call to call.
#pragma once

#include <stddef.h>

namespace ingot::embedded {

/// A block of whole cache lines that only grows. All zeros is an empty one.
class Arena {
 public:
  char* data() const { return data_; }
  size_t capacity() const { return capacity_; }

  /// Makes room, or returns false. Growing discards the content.
  bool reserve(size_t bytes) { return (data_ && bytes <= capacity_) || grow(bytes); }
  void release();

 private:
  bool grow(size_t bytes);

  char* data_;
  size_t capacity_;
};

}  // namespace ingot::embedded
