// `wgmma` lists each of its sums as an operand, so every width needs its own line of assembly.
#pragma once

#include <string>

#include "loops/program.hpp"

namespace ingot::emit::gpu {

/// The cases of `Wgmma` in instructions.cu that the kernels use.
std::string define_wgmma(const loops::Programs& programs);

}  // namespace ingot::emit::gpu
