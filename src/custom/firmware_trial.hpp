// Builds operators as firmware would, but with this machine's compiler, which their library needed
// too. That tells what they define and what they need.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace ingot {

/// Returns the names in the sources that other files can link to, such as a function's or its
/// namespace's. It is a UserError if the functions `entries` need what a board lacks.
std::set<std::string> try_as_firmware(const std::map<std::string, std::string>& files,
                                      const std::vector<std::string>& entries);

}  // namespace ingot
