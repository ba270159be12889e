// Runs a step's tasks on the threads of another library, which would otherwise spin beside ours.
#pragma once

#include <cstddef>

#include "ingot/abi.h"

namespace ingot {

/// Calls `work(argument, worker)` for distinct workers below `workers`, on any threads, and waits.
using BorrowedThreads = void (*)(void (*work)(void* argument, size_t worker), void* argument,
                                 size_t workers);

/// What an IngotPool's `run` does. Each worker has a share of the tasks, and goes on with the next
/// worker's when it has done its own. So however few threads play the workers, each gets about the
/// same tasks in every step.
void run_on(BorrowedThreads threads, int32_t most_workers, IngotTask task, void* closure,
            int64_t count);

}  // namespace ingot
