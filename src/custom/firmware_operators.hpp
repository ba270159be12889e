// A model's operators in C and C++, as sources for its firmware.
#pragma once

#include <map>
#include <string>

#include "loops/program.hpp"

namespace ingot {

/// Files for one folder, by name. They define the functions that `emit::c::operator_symbol` names.
/// Each file and each symbol starts with `prefix`, so models that share an operator link together.
/// An operator that can't work on a board is a UserError with the cause.
std::map<std::string, std::string> operators_for_firmware(const loops::Programs& programs,
                                                          const std::string& prefix,
                                                          bool is_for_avr);

}  // namespace ingot
