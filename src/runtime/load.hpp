// Loading an artifact that was never written to a file.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ingot/module.hpp"

namespace ingot {

/// The module keeps a copy of `library`.
std::shared_ptr<Module> load_module(std::span<const std::byte> library,
                                    const ModuleOptions& options);

}  // namespace ingot
