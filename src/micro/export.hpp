// Writing a compiled model as an archive for firmware.
#pragma once

#include <optional>

#include "ingot/compile.hpp"

namespace ingot::micro {

struct ArchiveOptions {
  /// By default, the archive's stem.
  std::string name;
  /// Empty unless the user named one.
  std::string board;
  std::optional<uint64_t> most_flash;
  std::optional<uint64_t> most_ram;
};

bool is_for_firmware(const Executable& executable);

void export_archive(const Executable& executable, const std::filesystem::path& path,
                    const ArchiveOptions& options);

}  // namespace ingot::micro
