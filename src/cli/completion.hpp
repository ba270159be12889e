#pragma once

#include <string>

namespace CLI {
class App;
}

namespace ingot::cli {

/// A script for "bash" or "zsh" that completes the commands and their flags.
std::string completion_script(const CLI::App& app, const std::string& shell);

}  // namespace ingot::cli
