// One kernel, in the words that both preludes define.
#pragma once

#include <string>

#include "loops/program.hpp"

namespace ingot::emit::gpu {

std::string define_kernel(const loops::Function& kernel, const loops::Program& program, int number,
                          bool any_can_fail);

}  // namespace ingot::emit::gpu
