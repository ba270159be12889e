// Writing a file that holds an executable's weights, one weight at a time.
#pragma once

#include <functional>
#include <string_view>

#include "base/file.hpp"
#include "driver/compile.hpp"
#include "emit/llvm/hasher.hpp"

namespace ingot {

/// Takes the next bytes of a file.
using ByteSink = std::function<void(std::string_view)>;

/// The weights of all variants, as they lie in a file.
void stream_weights(Executable::State& state, const ByteSink& write);

/// Writes the frame, with the weights of all variants in its gap if it has one.
void stream_file(const emit::Frame& frame, Executable::State& state, const ByteSink& write);

/// The same into an empty file in memory. The executable gives up each weight once that is written,
/// and from then on reads it in the file, so that the weights are never held twice.
void move_to_file(const emit::Frame& frame, Executable::State& state, ScratchFile& file);

/// BLAKE3 of what `stream_weights` writes.
emit::Digest digest_of_weights(Executable::State& state);

}  // namespace ingot
