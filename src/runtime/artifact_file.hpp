// An artifact as a file: what can be learnt from it without running its code.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

/// The description's `format_version`. It rises when older loaders would misread an artifact.
inline constexpr int kArtifactFormatVersion = 1;

/// The ELF section that holds the description, as JSON that ends with a NUL.
inline constexpr std::string_view kDescriptionSection = ".ingot.description";

/// The section that holds the weights, or their offsets in a file beside the artifact.
inline constexpr std::string_view kWeightsSection = ".ingot.weights";

/// Tells an artifact from a model by its first bytes.
bool looks_like_artifact(std::span<const std::byte> bytes);

/// A section of any shared library. A truncated or foreign file is a UserError.
std::optional<std::string_view> find_section(std::span<const std::byte> bytes,
                                             std::string_view name);

struct ArtifactFile {
  std::string description;
  /// The one exported function.
  std::string symbol;
  std::string target;
  /// Whether it is for this process's architecture.
  bool native;
  bool has_external_weights;
};

/// A truncated, foreign or newer file is a UserError.
ArtifactFile read_artifact_file(std::span<const std::byte> bytes);

}  // namespace ingot
