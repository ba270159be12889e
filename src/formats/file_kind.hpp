// The files that people give by mistake, told from how they start.
#pragma once

#include <optional>
#include <string_view>

namespace ingot {

struct FileKind {
  /// As in "a zip archive".
  std::string_view what;
  /// How to get a model from it.
  std::string_view advice;
};

/// None for the formats of models, and for what it doesn't know.
std::optional<FileKind> other_kind_of(std::string_view content);

}  // namespace ingot
