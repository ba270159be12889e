#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "emit/llvm/emit.hpp"

namespace ingot {

/// The images of the kernels: source for OpenCL; for CUDA, machine code and then PTX. If `dump_to`
/// is not empty, it receives the source, the PTX, the machine code and what ptxas says of each
/// kernel.
std::vector<std::string> compile_for_gpu(const loops::Programs& programs, const Machine& machine,
                                         const std::filesystem::path& dump_to);

}  // namespace ingot
