#include "schedule/gpu/schedules.hpp"

#include "base/vectors.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;

/// Every OpenCL GPU takes so many.
constexpr int64_t kLargestBlock = 256;
constexpr int kMostLanes = 8;
/// Each lane has its own copy of a formula's instructions.
constexpr int64_t kMostCostOfLanes = 4096;
/// With fewer threads, a kernel whose threads each run a loop would leave the GPU idle.
constexpr int64_t kFewestLoopingThreads = 1 << 14;
/// A kernel may read only a part of larger weights, as of a table, and they would crowd the cache.
constexpr int64_t kMostPrefetchedBytes = 8 << 20;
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

int lanes_along(const Axis& axis, const loops::Formula& formula) {
  int64_t lanes = 1;
  const auto consider = [&](const loops::Address& at, loops::RegisterId value) {
    if (slope(at.offset, axis.variable) == 1)
      lanes = std::max<int64_t>(lanes,
                                loops::kChunkBytes / size_of(formula.code.registers[value].dtype));
  };
  for (const loops::Statement& x : formula.code.body) {
    if (const auto* load = std::get_if<loops::Load>(&x.action)) consider(load->from, x.result);
    if (const auto* store = std::get_if<loops::Store>(&x.action)) consider(store->to, store->value);
  }
  while (lanes > 1 && (lanes > kMostLanes || axis.extent % lanes != 0 ||
                       lanes * formula.cost() > kMostCostOfLanes))
    lanes /= 2;
  return lanes;
}

Work schedule_points(const Job& job) {
  const Formulas& f = job.formulas;
  const bool reduces = job.stage.anchor != nullptr;
  std::vector<Axis> outer =
      reduces ? job.order.axes : coalesce(job.order.axes, f.finish.expressions());
  const int64_t points = estimate(product(extents_of(outer)));
  const Axis inner = take_innermost(outer);
  int count = lanes_along(inner, reduces ? f.update : f.finish);
  while (count > 1 && points / count < (reduces ? kFewestLoopingThreads : kWarp)) count /= 2;
  const Shape units = joined(extents_of(outer), Shape{inner.extent / count});

  const auto emit = [=, &job, &f](Builder& b, const Point& enclosing, const Sym& unit) {
    const Index digits = split_position(b, unit, units);
    const loops::Lanes lanes = loops::Lanes::of(count);
    const Point point =
        enclosing.with(outer, digits).with(inner, digits.back() * count + lanes.index);
    const Accumulators totals(b, f.identity, count);
    if (reduces) {
      const LongSums sums = long_sums(b, f, {totals}, product(extents_of(job.order.reduction)));
      for_each_point(b, job.order.reduction, point, [&](const Point& at) {
        sums.make_room();
        totals.set(instantiate(b, f.update, at.bindings(), lanes, totals.get()));
      });
      sums.finish();
    }
    instantiate(b, f.finish, point.bindings(), lanes, totals.get());
  };
  return {reduces ? "window" : "map", product(units), 1, emit};
}

bool wants_block_for_each_row(const Job& job) {
  const int64_t length = row_length(job.stage);
  return length >= kWarp &&
         (job.order.reduces_rows || estimate(product(extents_of(job.stage.axes))) < length);
}

int threads_for_rows(const plan::Group& group, const Core& core) {
  const auto first = std::ranges::find_if(group.stages, &Stage::anchor);
  if (first == group.stages.end()) return kWarp;
  // Many rows keep a GPU busy with a warp each, which needs no barriers.
  const bool are_many = estimate(product(extents_of((*first)->axes))) >= 16 * core.multiprocessors;
  const int64_t in_warp = kWarp * (are_many ? 4 * kMostLanes : kMostLanes);
  return std::clamp<int64_t>((row_length(**first) + in_warp - 1) / in_warp * kWarp, kWarp,
                             kLargestBlock);
}

void share_out(Builder& b, int threads, const Sym& count,
               const std::function<void(const Sym&)>& body) {
  b.loop("turn", ceil_div(count, threads), [&](const Sym& turn) {
    const Sym position = turn * threads + b.thread(threads);
    b.branch(b.test(count - 1 - position), [&] { body(b.let("own", position, count)); });
  });
}

loops::Registers across_threads(
    loops::Registers own, int count,
    const std::function<loops::Registers(const loops::Registers&, const loops::Registers&)>&
        merge) {
  for (int distance = 1; distance < count; distance *= 2) {
    own = merge(own, transformed(own, [&](loops::Register x) {
                  return x.builder().read_partner(x, distance);
                }));
  }
  return own;
}

loops::Register fold_threads(loops::Register own, int count, ScalarOp op) {
  return across_threads({own}, count, [&](const loops::Registers& x, const loops::Registers& y) {
    return loops::Registers{compute(op, x[0], y[0])};
  })[0];
}

void describe_gpu_argument(loops::Function& kernel, loops::BufferId buffer, const Storage& storage,
                           const Sym& offset) {
  if (offset % loops::kChunkBytes == 0) kernel.aligned.insert(buffer);
  if (storage.role != Storage::Role::Weight) return;
  const int64_t bytes = storage.bytes().constant_term();
  kernel.constants[buffer] = bytes <= kMostPrefetchedBytes ? bytes : 0;
}

void add_gpu_tasks(Kernel& kernel, Builder& b, const Work& work, const Point& origin,
                   const Core& core) {
  kernel.tasks = work.units;
  kernel.function.task = Sym::index("task", work.units);
  kernel.function.resident_blocks = work.resident_blocks;
  b.thread(work.threads);
  work.emit(b, origin, kernel.function.task);
  // The block's next task uses the same memory.
  if (work.threads > 1) b.barrier();
  keep_scratch_on_chip(kernel, core);
}

}  // namespace ingot::schedule
