#pragma once

#include "micro/project/project.hpp"

namespace ingot::micro {

/// What flashing is for an emulated board.
void stage_image(const Project& project);

/// Boots the staged image, with the board's serial port on the standard streams.
Command emulator_command(const Project& project);

}  // namespace ingot::micro
