// Writing a model for the platforms that can't load an ELF file.
#pragma once

#include <filesystem>

#include "driver/compile.hpp"

namespace ingot {

/// A WebAssembly module, and beside it a loader and that one's types.
void export_for_web(Executable::State& state, const std::filesystem::path& path,
                    const std::string& symbol);

/// A DLL, and beside it a header, an import library and the DLLs of any custom operators.
void export_for_windows(Executable::State& state, const std::filesystem::path& path,
                        const std::string& symbol);

}  // namespace ingot
