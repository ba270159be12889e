#pragma once

#include <memory>

#include "graph/custom_operator.hpp"
#include "kernels/definition.hpp"
#include "loops/program.hpp"
#include "target/core.hpp"

namespace ingot::kernels {

/// The kernel as a function of an artifact. All its arguments are inputs, which may overlap.
loops::Program lower(const Definition& kernel, const Core& target);

/// The kernel as an operator. Its numbers are attributes, the buffers that it writes are outputs
/// that start as zeros, and the others are inputs. The interpreter runs it with `call`, which gets
/// the kernel's own arguments.
using KernelCall = std::function<void(const std::vector<Tensor>&)>;
std::shared_ptr<const CustomOperator> as_operator(Definition kernel, KernelCall call = {});

}  // namespace ingot::kernels
