// Writing a compiled model as an archive for firmware.
#pragma once

#include <optional>

#include "ingot/compile.hpp"

namespace ingot::micro {

struct ArchiveOptions {
  /// "mlf" for the tar, or a layout of a library, which goes into a zip. Empty means the first.
  std::string format;
  /// By default, the archive's stem.
  std::string name;
  /// Empty unless the user named one.
  std::string board;
  std::optional<uint64_t> most_flash;
  std::optional<uint64_t> most_ram;
};

bool is_for_firmware(const Executable& executable);

/// Refuses an unknown format, and a suffix that names another kind of file.
void check_archive_path(const std::filesystem::path& path, std::string_view format);

void export_archive(const Executable& executable, const std::filesystem::path& path,
                    const ArchiveOptions& options);

}  // namespace ingot::micro
