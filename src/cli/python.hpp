// Finding the Python that has Ingot's package.
#pragma once

#include "base/process.hpp"

namespace ingot::cli {

/// The command that runs one of the package's modules, before its arguments.
Command python_module(const std::string& name);

}  // namespace ingot::cli
