#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace ingot::micro {

/// Contents by relative path.
using Files = std::map<std::string, std::string>;

/// The same files give the same bytes.
std::string write_tar(const Files& files);

/// Refuses links, and paths that leave the archive's folder.
Files read_tar(std::string_view bytes);

void write_files(const std::filesystem::path& folder, const Files& files);

}  // namespace ingot::micro
