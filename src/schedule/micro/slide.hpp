#pragma once

#include "plan/streams.hpp"
#include "schedule/kernel.hpp"

namespace ingot::schedule {

/// Moves a window's kept rows to its front.
Kernel slide_kernel(const plan::Stream::Window& window, const Core& core);

}  // namespace ingot::schedule
