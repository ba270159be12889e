#pragma once

#include "cli/commands.hpp"

namespace ingot::cli {

/// Writes the page of `inspect --html`. It has times if this CPU can run the model.
void write_page(const InspectCommand& command);

}  // namespace ingot::cli
