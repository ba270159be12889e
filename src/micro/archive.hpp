// Reading an archive for firmware.
#pragma once

#include "micro/library.hpp"

namespace ingot::micro {

bool looks_like_archive(std::string_view bytes);

struct Archive {
  /// One that is damaged, incomplete or not Ingot's is a UserError.
  explicit Archive(std::string_view bytes);

  Files files;
  Interface interface;
};

}  // namespace ingot::micro
