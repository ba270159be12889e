// What may be written to a path that the user names.
#pragma once

#include <filesystem>

#include "ingot/compile.hpp"

namespace ingot {

/// Each text that is written beside a library says so near its start.
inline constexpr std::string_view kMarkOfIngot = "Written by Ingot";

/// That which picks the kind of file.
std::string suffix_of(const std::filesystem::path& path);

/// The suffix picks the kind of file, so these refuse one that stands for another kind.
void check_library_suffix(const std::filesystem::path& path);
void check_firmware_suffix(const std::filesystem::path& path);

/// Whether it stands for a static library or an object.
bool names_static_code(const std::filesystem::path& path);
/// Refuses those, a DLL and a WebAssembly module, which `what` can't be.
void refuse_other_kinds(const std::filesystem::path& path, std::string_view what,
                        std::string_view usual_suffix);

/// Refuses an output that would replace the model, or a file of its external data or its
/// parameters.
void check_not_part_of_model(const std::filesystem::path& output,
                             const std::filesystem::path& model,
                             const std::vector<ParameterFile>& parameters);

/// For a file that goes beside the one that the user named. Ingot's own have `mark` in them.
void check_not_users_own(const std::filesystem::path& path, std::string_view mark);

}  // namespace ingot
