#pragma once

#include "emit/llvm/hasher.hpp"
#include "ingot/nn/platform.hpp"

namespace ingot::nn {

/// `digest` stands for the trace, which is made only if the compile cache lacks the result.
std::shared_ptr<Module> cached_compile(const Platform& platform, const emit::Digest& digest,
                                       const std::function<Trace()>& trace);

}  // namespace ingot::nn
