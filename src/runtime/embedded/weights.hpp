// An artifact's weights, which are inside it or in a file beside it.
#pragma once

#include <stdint.h>

namespace ingot::embedded {

/// Such a file starts with it, and its artifact has a copy. In place of the weights, each program
/// then has their offset in the file, as an int64.
struct WeightsHeader {
  char magic[16] = "ingot weights";
  uint64_t version = 2;
  uint64_t file_bytes;
  /// BLAKE3 of all that follows. Version 1 also hashed each weight's length, which no file holds.
  uint8_t digest[32];
};

/// A few bytes of the file, with their place in it.
struct WeightsSample {
  uint64_t offset;
  uint64_t size;
  char bytes[16];
};

/// What an artifact knows of its file of weights.
struct ExpectedWeights {
  WeightsHeader header;
  /// Hashing the file would make loading slow. So it is cut into equal stretches, and each gives
  /// the bytes up to its last that isn't 0, which are the first that a copy lacks if it stops
  /// early.
  WeightsSample samples[64];
};

/// It takes the place of the artifact's own suffix.
inline constexpr char kWeightsSuffix[] = ".weights";

/// Null if the weights are there, and are still the artifact's own.
const char* weights_complaint();
unsigned char* chosen_weights();

}  // namespace ingot::embedded
