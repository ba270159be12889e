#include "base/confined_path.hpp"

#include <algorithm>
#include <array>

namespace ingot {
namespace {

namespace fs = std::filesystem;

bool is_hub_repository(const fs::path& folder) {
  const std::string name = folder.filename();
  return std::ranges::any_of(std::array{"models--", "datasets--", "spaces--"},
                             [&](const char* kind) { return name.starts_with(kind); });
}

/// A blob is CACHE/REPOSITORY/blobs/HASH, or CACHE/blobs/HA/HASH where repositories share them.
bool is_blob_of(const fs::path& file, const fs::path& repository) {
  const fs::path shared = repository.parent_path() / "blobs";
  std::error_code missing;
  return file.parent_path() == repository / "blobs" ||
         (file.parent_path().parent_path() == shared && !file.has_extension() &&
          fs::exists(shared / ".huggingface-shared-blobs", missing));
}

}  // namespace

bool belongs_to_model(const fs::path& file, const fs::path& folder) {
  if (std::ranges::mismatch(folder, file).in1 == folder.end()) return true;
  for (fs::path above = folder.parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    if (above.filename() == "snapshots" && is_hub_repository(above.parent_path()))
      return is_blob_of(file, above.parent_path());
  }
  return false;
}

}  // namespace ingot
