#pragma once

#include "cli/commands.hpp"

namespace ingot::cli {

/// Writes the page of `inspect --html`. It has times for a model that this CPU can run, and for an
/// artifact only with `--run`.
void write_page(const InspectCommand& command);

}  // namespace ingot::cli
