// The formats of models, told from their content.
#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <string_view>

#include "import/interface/declarations.hpp"
#include "import/interface/import.hpp"

namespace ingot {

struct Format {
  using Bytes = std::span<const std::byte>;

  std::string_view name;
  bool (*recognizes)(Bytes);
  /// Of the function "main".
  Declarations (*declarations)(Bytes);
  /// The other files that hold its data.
  std::set<std::string_view> (*external_locations)(Bytes);
  /// Constants may point into the bytes; they share `owner`, which keeps those alive.
  ImportedFunctions (*import)(Bytes, const std::shared_ptr<const void>& owner,
                              const ImportOptions&);
};

/// If the bytes start as no model does, a UserError says what they are instead.
const Format& format_of(std::span<const std::byte> bytes);

}  // namespace ingot
