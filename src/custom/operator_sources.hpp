// The files that a library of operators was built from. The library holds only their paths and a
// digest, so that handing it on gives no source away.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "custom/operator_build.hpp"

namespace ingot {

struct OperatorSources {
  struct File {
    std::filesystem::path path;
    std::string text;
  };
  /// What a line of a file includes.
  struct Inclusion {
    std::string name;
    /// Among `files`. None for a header of the system's or of Ingot's.
    std::optional<size_t> file;
  };

  /// Reads the sources, and the headers that they name under any condition.
  explicit OperatorSources(const OperatorBuild& build);
  /// The same from a library's record. It is a UserError if they have gone or changed since.
  static OperatorSources from_record(std::string_view record);
  std::string record() const;

  std::optional<Inclusion> included_by(const File& file, std::string_view line) const;

  /// The sources, and then the headers.
  std::vector<File> files;
  size_t source_count;
  std::vector<std::filesystem::path> include_paths;
  /// The flags that start with -D or -U.
  std::vector<std::string> definitions;

 private:
  std::string digest() const;
  /// Empty unless the line includes one of the user's files.
  std::filesystem::path header_of(const File& file, std::string_view line) const;
};

/// Each with its line feed.
std::vector<std::string_view> lines_with_ends(std::string_view text);

}  // namespace ingot
