// An artifact's weights, which are inside it or in a file beside it.
#pragma once

#include <stdint.h>

namespace ingot::embedded {

/// Such a file starts with it, and its artifact has a copy. In place of the weights, each program
/// then has their offset in the file, as an int64.
struct WeightsHeader {
  char magic[16] = "ingot weights";
  uint64_t version = 1;
  uint64_t file_bytes;
  /// Of all that follows.
  uint8_t digest[32];
};

/// It takes the place of the artifact's own suffix.
inline constexpr char kWeightsSuffix[] = ".weights";

/// Null if the weights are there, and are still the artifact's own.
const char* weights_complaint();
unsigned char* chosen_weights();

}  // namespace ingot::embedded
