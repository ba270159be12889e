#include "schedule/gpu/schedules.hpp"

#include <bit>

#include "base/vectors.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;

constexpr int64_t kWarp = 32;
/// Every OpenCL GPU takes so many.
constexpr int64_t kLargestBlock = 256;
constexpr int64_t kRowElementsForThread = 4;
constexpr int64_t kMostScratchBytesOfThread = 256;

int64_t row_length(const Stage& stage) { return estimate(product(extents_of(stage.reduction))); }

/// Scratch memory that is small, and of a known size, needn't leave the chip.
void keep_scratch_on_chip(Kernel& kernel, const Core& core) {
  using enum loops::Buffer::Space;
  const bool is_shared = kernel.function.threads() > 1;
  if (!kernel.scratch_bytes.is_constant() ||
      !provably_le(kernel.scratch_bytes,
                   is_shared ? core.shared_bytes / 2 : kMostScratchBytesOfThread))
    return;
  std::vector<loops::Buffer>& buffers = kernel.function.buffers;
  for (auto buffer = buffers.rbegin(); buffer != buffers.rend(); ++buffer) {
    if (buffer->space != Scratch) continue;
    const Sym end = std::exchange(kernel.scratch_bytes, buffer->place);
    *buffer = {is_shared ? Shared : Local, buffer->dtype,
               max((end - buffer->place) / size_of(buffer->dtype), 1)};
  }
}

}  // namespace

Work schedule_points(const Job& job) {
  const Formulas& f = job.formulas;
  const bool reduces = job.stage.anchor != nullptr;
  const std::vector<Axis> axes =
      reduces ? job.order.axes : coalesce(job.order.axes, f.finish.expressions());
  const auto emit = [=, &job, &f](Builder& b, const Point& enclosing, const Sym& unit) {
    const Point point = enclosing.with(axes, split_position(b, unit, extents_of(axes)));
    const Accumulators totals(b, f.identity, 1);
    if (reduces) {
      const LongSums sums = long_sums(b, f, {totals}, product(extents_of(job.order.reduction)));
      for_each_point(b, job.order.reduction, point, [&](const Point& at) {
        sums.make_room();
        totals.set(instantiate(b, f.update, at.bindings(), {}, totals.get()));
      });
      sums.finish();
    }
    instantiate(b, f.finish, point.bindings(), {}, totals.get());
  };
  return {reduces ? "window" : "map", product(extents_of(axes)), 1, emit};
}

bool wants_block_for_each_row(const Job& job) {
  const int64_t length = row_length(job.stage);
  return length >= kWarp &&
         (job.order.reduces_rows || estimate(product(extents_of(job.stage.axes))) < length);
}

int threads_for_rows(const Stage& stage) {
  return std::bit_ceil<uint64_t>(
      std::clamp(row_length(stage) / kRowElementsForThread, kWarp, kLargestBlock));
}

void share_out(Builder& b, int threads, const Sym& count,
               const std::function<void(const Sym&)>& body) {
  b.loop("turn", ceil_div(count, threads), [&](const Sym& turn) {
    const Sym position = turn * threads + b.thread(threads);
    b.branch(b.test(count - 1 - position), [&] { body(b.let("own", position, count)); });
  });
}

void add_gpu_tasks(Kernel& kernel, Builder& b, const Work& work, const Point& origin,
                   const Core& core) {
  kernel.tasks = work.units;
  kernel.function.task = Sym::index("task", work.units);
  b.thread(work.threads);
  work.emit(b, origin, kernel.function.task);
  // The block's next task uses the same memory.
  if (work.threads > 1) b.barrier();
  keep_scratch_on_chip(kernel, core);
}

}  // namespace ingot::schedule
