// Composing an error message without allocating.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ingot/abi.h"

namespace ingot::embedded {

/// Text from a model. It is shown without control characters, and cut if it is long.
struct Name {
  const char* text;
};

/// Text that is cut where the buffer ends.
class Message {
 public:
  const char* text() const { return text_; }

  Message& clear();
  Message& operator<<(const char* text);
  Message& operator<<(Name name);
  Message& operator<<(int64_t number);
  Message& operator<<(IngotDType type);
  /// "f32[batch,3]"
  Message& operator<<(const IngotTensorInfo& info);
  /// "f32[2,3]"
  Message& operator<<(const IngotTensor& tensor);

 private:
  void put(char character);

  size_t length_ = 0;
  char text_[2048] = {};
};

}  // namespace ingot::embedded
