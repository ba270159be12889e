// A model that comes through a pipe.
#pragma once

#include <functional>
#include <string>

namespace ingot::cli {

/// Runs `action`. If `file` is "-", it names a copy of standard input meanwhile.
void with_standard_input_as_file(std::string& file, const std::function<void()>& action);

}  // namespace ingot::cli
