// `run` and `bench` on a board.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "micro/project.hpp"

namespace ingot::cli {

/// None unless the device is "micro".
std::optional<micro::Project> open_project(const ModelFlags& model, const CallFlags& call);

std::vector<NamedTensor> run_on_board(const micro::Project& project, const CallFlags& call,
                                      const Inputs& inputs);

/// Prints what a standalone project does.
void watch_board(const micro::Project& project);

nlohmann::ordered_json measure_on_board(const micro::Project& project, const CallFlags& call,
                                        const Inputs& inputs);

}  // namespace ingot::cli
