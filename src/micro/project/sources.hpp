// The C around a model in a project.
#pragma once

#include "micro/archive/library.hpp"

namespace ingot::micro {

/// Where each input and then each output lies in the server's memory, and where the last ends.
std::vector<int64_t> port_offsets(const FunctionInfo& function);

/// These give files by their names within the folder of sources. `id` tells models apart.
Files host_driven_sources(const Interface& interface, uint32_t id);
Files standalone_sources(const Interface& interface);

/// The example of an Arduino library.
std::string example_sketch(const Interface& interface);

/// What a standalone program prints last.
inline constexpr std::string_view kLastLine = "done";

}  // namespace ingot::micro
