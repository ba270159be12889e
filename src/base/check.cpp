#include "base/check.hpp"

#include <filesystem>

namespace ingot {

void bug(std::string_view what, std::source_location where) {
  throw InternalError(fmt::format("a bug in Ingot ({}:{}): {}. Please report it with the model",
                                  std::filesystem::path(where.file_name()).filename().string(),
                                  where.line(), what));
}

}  // namespace ingot
