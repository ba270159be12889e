#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/callable.hpp"

namespace ingot::cli {

/// Times a function, and gives what `bench --json` prints. To `profile`, the callable must.
nlohmann::ordered_json measure(Callable& callable, const std::string& name, const Inputs& inputs,
                               bool profile);

}  // namespace ingot::cli
