// The file of weights beside an artifact. docs/artifacts.md has its format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "driver/weight_stream.hpp"

namespace ingot {

struct ExternalWeights {
  emit::Frame frame;
  /// The bytes of the `ExpectedWeights` by which the artifact checks the file.
  std::string expected;
};
ExternalWeights frame_external_weights(Executable::State& state);

struct IntactWeights {
  std::filesystem::path path;
  emit::Digest digest;
};
/// Reads all of the file, and runs none of the artifact's code. A file that is missing, foreign or
/// damaged is a UserError. It gives nothing for an artifact that holds its weights itself.
std::optional<IntactWeights> check_external_weights(const std::filesystem::path& artifact);

}  // namespace ingot
