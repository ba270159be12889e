// The C header that is written beside an artifact.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace ingot {

/// A header that needs no other: the text of abi.h, and the declaration of the artifact's function.
std::string c_header(std::string_view description, std::string_view abi_h_text);

/// As in "scale 0.5, zero point -128", for a port of a description. Empty if it has no scale.
std::string scales_as_text(const nlohmann::json& port);

}  // namespace ingot
