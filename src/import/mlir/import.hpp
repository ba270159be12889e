// From StableHLO in MLIR's text to graphs.
#pragma once

#include <span>

#include "formats/parameters.hpp"
#include "import/interface/declarations.hpp"
#include "import/interface/import.hpp"
#include "import/mlir/syntax.hpp"

namespace ingot::mlir {

/// Whether the bytes start as MLIR does, as text or as bytecode.
bool looks_like_model(std::span<const std::byte> bytes);

/// A file that has been parsed, and whose operations are all known. It points into the bytes.
class File {
 public:
  explicit File(std::span<const std::byte> bytes);

  /// Of "main".
  Declarations declarations() const;
  /// Each public function. "main" is the one of that name, or the only one; or in a file of tests,
  /// it runs them all. The options apply to it.
  ImportedFunctions import(const ImportOptions& options) const;

  /// Null if "main" is none of the file's own functions.
  const Function* main() const;
  const Lines& lines() const { return lines_; }
  std::string_view text() const { return text_; }

 private:
  ImportedFunction import_tests(const ParameterStore& parameters) const;

  std::string_view text_;
  Lines lines_;
  std::vector<Module> modules_;
};

}  // namespace ingot::mlir
