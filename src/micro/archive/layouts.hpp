// An archive's files as a library of another build system's.
#pragma once

#include <array>

#include "micro/archive/library.hpp"

namespace ingot::micro {

/// The values of --output-format that give a zip of such a library.
inline constexpr auto kLibraryLayouts =
    std::to_array<std::string_view>({"cmake", "arduino", "platformio"});

/// All are in one folder, which has the library's name.
Files laid_out(const Library& library, std::string_view layout);

}  // namespace ingot::micro
