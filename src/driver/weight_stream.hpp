// Writing a file that holds an executable's weights, one weight at a time.
#pragma once

#include <functional>
#include <string_view>

#include "base/file.hpp"
#include "driver/compile.hpp"

namespace ingot {

/// Takes the next bytes of a file.
using ByteSink = std::function<void(std::string_view)>;

/// Writes the frame, with the weights of all variants in its gap if it has one.
void stream_file(const emit::Frame& frame, Executable::State& state, const ByteSink& write);

/// The same into an empty file in memory. The executable gives up each weight once that is written,
/// and from then on reads it in the file, so that the weights are never held twice.
void move_to_file(const emit::Frame& frame, Executable::State& state, ScratchFile& file);

/// The frame of the file that holds the weights beside an artifact.
emit::Frame frame_external_weights(Executable::State& state);

}  // namespace ingot
