// From the loop IR to portable C99.
#pragma once

#include <string>
#include <string_view>

#include "loops/program.hpp"

namespace ingot::emit::c {

/// One file that defines `symbol`, the entry point of abi.h, and needs only the C library.
/// `headers` is the text of abi.h and op_abi.h, without the line by which one includes the other.
std::string source(const loops::Programs& programs, const std::string& symbol,
                   std::string_view description, std::string_view headers);

}  // namespace ingot::emit::c
