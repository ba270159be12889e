// Reading an archive for firmware.
#pragma once

#include "micro/archive/library.hpp"

namespace ingot::micro {

bool looks_like_archive(std::string_view bytes);

/// The metadata.json of an archive, or of a library for CMake, Arduino or PlatformIO. Nothing for
/// another kind of file.
std::optional<std::string> metadata_of_firmware(std::string_view name, std::string_view bytes);

struct Archive {
  /// One that is damaged, incomplete or not Ingot's is a UserError.
  explicit Archive(std::string_view bytes);

  Files files;
  Interface interface;
};

}  // namespace ingot::micro
