// Runs lld inside this process, on scratch files.
#pragma once

#include "base/file.hpp"
#include "emit/llvm/bundled.hpp"
#include "emit/llvm/emit.hpp"

namespace ingot::emit {

/// Adds the objects to an archive that so far has only its magic. It takes one descriptor, however
/// many they are.
void add_to_archive(ScratchFile& archive, const std::vector<Object>& objects);

/// The first argument names the linker, as "ld.lld", "wasm-ld" or "lld-link".
void run_linker(const std::vector<std::string>& arguments);

/// Gives what one of the first two makes of the objects, and then of the libraries.
std::string linked_by(const char* linker, const std::vector<Object>& objects,
                      const std::vector<std::string>& flags,
                      const std::vector<std::string_view>& libraries = {});

/// The objects, and then the runtime and the operators' code.
std::vector<Object> with_runtime(std::vector<Object> objects, const bundled::Platform& platform,
                                 const Operators& operators);

}  // namespace ingot::emit
