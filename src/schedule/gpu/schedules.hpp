// The schedules for GPUs. A unit is the work of one thread, or of a block of them that share
// memory.
#pragma once

#include "schedule/kernel.hpp"
#include "schedule/work.hpp"

namespace ingot::schedule {

/// The columns of a panel: what the threads of a warp load at once.
inline constexpr int kGpuPanelWidth = 32;

/// A thread for each element of the result. Neighbours write neighbours.
Work schedule_points(const Job& job);

/// Tiles of both operands pass through shared memory. A convolution gathers its windows there.
Work schedule_gpu_matmul(const Job& job);
Work schedule_gpu_attention(const Job& job);

/// A thread for each row reads memory well only if the rows lie across it, and are many.
bool wants_block_for_each_row(const Job& job);

/// A block for each row.
Work schedule_block_reduction(const Job& job);
Work schedule_block_scan(const Job& job);
Work schedule_block_sort(const Job& job);

/// The size of a block that works on one row of the stage.
int threads_for_rows(const Stage& stage);

/// Deals positions from 0 to `count` - 1 to the threads in turn.
void share_out(loops::Builder& b, int threads, const Sym& count,
               const std::function<void(const Sym&)>& body);

/// Makes each unit a task.
void add_gpu_tasks(Kernel& kernel, loops::Builder& b, const Work& work, const Point& origin,
                   const Core& core);

}  // namespace ingot::schedule
