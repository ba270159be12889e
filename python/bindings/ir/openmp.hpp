#pragma once

#include "ingot/abi.h"

namespace ingot::python {

/// A pool of at most so many of the threads that PyTorch's own operators run on. It lives as long
/// as the process, and is null if PyTorch has no OpenMP.
IngotPool* openmp_pool(int32_t threads);

}  // namespace ingot::python
