// Writes Ingot's files into a project's folder, beside the user's.
#pragma once

#include <optional>
#include <set>

#include "micro/archive/tar.hpp"
#include "micro/project/options.hpp"

namespace ingot::micro {

/// The files that Ingot has written into a project, each with its checksum if that is known.
using WrittenFiles = std::map<std::string, std::optional<uint32_t>>;

/// Git may change the ends of lines, which doesn't count as an edit.
uint32_t checksum_of_text(std::string_view text);

struct FolderUpdate {
  Files files;
  /// What the last update wrote. Those that `files` lacks go.
  WrittenFiles earlier;
  /// Those among `files` where a user's version stays.
  std::set<std::string> editable;
  /// Those that any command writes anew or builds, so that no version is worth keeping.
  std::set<std::string> disposable;
};

/// Makes the whole update or none of it. A file that is in the way, and isn't as Ingot wrote it,
/// gets ".old" after its name. No other file is touched.
void update_folder(const std::filesystem::path& folder, const FolderUpdate& update,
                   const Notice& notice);

}  // namespace ingot::micro
