// The C header that is written beside an artifact.
#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// A header that needs no other: the text of abi.h, and the declaration of the artifact's function.
std::string c_header(std::string_view description, std::string_view abi_h_text);

}  // namespace ingot
