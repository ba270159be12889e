// `run`, `bench` and `verify` on a board.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "micro/project/project.hpp"
#include "verify/report.hpp"

namespace ingot::cli {

/// Of a function that the host can call.
int position_of(const micro::Project& project, const std::string& function);

void refuse_flags_of_hosts(const CallFlags& call);

/// None unless the device is "micro".
std::optional<micro::Project> open_project(const ModelFlags& model, const CallFlags& call);

std::vector<NamedTensor> run_on_board(const micro::Project& project, const CallFlags& call,
                                      const Inputs& inputs);

/// Prints what a standalone project does.
void watch_board(const micro::Project& project);

nlohmann::ordered_json measure_on_board(const micro::Project& project, const CallFlags& call,
                                        const Inputs& inputs);

/// The function's steps, each with what it takes.
nlohmann::ordered_json profile_on_board(const micro::Project& project, const CallFlags& call,
                                        const Inputs& inputs);

verify::Report verify_on_board(const VerifyCommand& command);

}  // namespace ingot::cli
