// Loading an artifact that was never written to a file.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/file.hpp"
#include "ingot/module.hpp"

namespace ingot {

/// The module keeps a copy of `library`.
std::shared_ptr<Module> load_module(std::span<const std::byte> library,
                                    const ModuleOptions& options);

/// The module keeps the file's content, which must not change any more.
std::shared_ptr<Module> load_module(const ScratchFile& library, const ModuleOptions& options);

}  // namespace ingot
