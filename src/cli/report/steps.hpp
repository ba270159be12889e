// Showing the steps of an artifact's description.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace ingot::cli {

/// A string of the description, made safe for a terminal.
std::string text_of(const nlohmann::ordered_json& string);

/// The model's nodes that a step covers, as "conv1 (Conv), relu1 (Relu)".
std::string list_nodes(const nlohmann::ordered_json& step);

}  // namespace ingot::cli
