// The thread pool.
#pragma once

#include "ingot/abi.h"

namespace ingot::embedded {

/// Takes 1 to kMaxThreads, the calling thread included. Returns null if there is no memory.
IngotPool* new_pool(int32_t threads);

}  // namespace ingot::embedded
