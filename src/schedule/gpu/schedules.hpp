// The schedules for GPUs. A unit is the work of one thread, or of a block of them that share
// memory.
#pragma once

#include "schedule/kernel.hpp"
#include "schedule/work.hpp"

namespace ingot::schedule {

inline constexpr int kWarp = 32;

/// A thread for each element of the result, or for 16 bytes of them. Neighbours write neighbours.
Work schedule_points(const Job& job);

/// Tiles of both operands pass through shared memory. A convolution gathers its windows there.
Work schedule_gpu_matmul(const Job& job);
Work schedule_gpu_attention(const Job& job);
/// A warp for a few columns of weights in groups.
Work schedule_gpu_grouped(const Job& job);

Work schedule_gpu_paged_attention(const Job& job);

/// A thread for each row reads memory well only if the rows lie across it, and are many.
bool wants_block_for_each_row(const Job& job);

/// A block for each row.
Work schedule_block_reduction(const Job& job);
Work schedule_block_scan(const Job& job);
Work schedule_block_sort(const Job& job);

/// The size of a block that works on one row of the group.
int threads_for_rows(const plan::Group& group, const Core& core);

/// Deals positions from 0 to `count` - 1 to the threads in turn.
void share_out(loops::Builder& b, int threads, const Sym& count,
               const std::function<void(const Sym&)>& body);

/// How many neighbours along an axis a thread should take, to move them at once.
int lanes_along(const Axis& axis, const loops::Formula& formula);

/// Merges what each `count` neighbouring threads of a warp hold, and gives all of them the result.
loops::Registers across_threads(
    loops::Registers own, int count,
    const std::function<loops::Registers(const loops::Registers&, const loops::Registers&)>& merge);
loops::Register fold_threads(loops::Register own, int count, ScalarOp op);

/// Tells a kernel whether an argument at this offset is aligned, and whether it is constant.
void describe_gpu_argument(loops::Function& kernel, loops::BufferId buffer, const Storage& storage,
                           const Sym& offset);

/// Makes each unit a task.
void add_gpu_tasks(Kernel& kernel, loops::Builder& b, const Work& work, const Point& origin,
                   const Core& core);

}  // namespace ingot::schedule
