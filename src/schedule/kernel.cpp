#include "schedule/kernel.hpp"

#include <deque>

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Buffer;
using loops::Builder;

/// Instructions in a task: a few microseconds, so that handing one to a thread costs little.
constexpr int64_t kTaskCost = 1 << 14;

Work choose_schedule(const Job& job) {
  if (!job.stage.anchor) return schedule_map(job);
  if (job.stage.matmul()) return schedule_matmul(job);
  if (job.stage.anchor->as<prim::Scan>()) return schedule_scan(job);
  if (job.stage.anchor->as<prim::Sort>()) return schedule_sort(job);
  if (job.stage.anchor->as<prim::Scatter>()) return schedule_scatter(job);
  return job.order.reduces_rows ? schedule_row_reduction(job) : schedule_window(job);
}

/// One unit takes a row through every stage.
Work schedule_rows(const std::deque<Job>& jobs, int row_rank) {
  const std::vector<Work> works = transformed(jobs, choose_schedule);
  const Shape rows = part(extents_of(jobs[0].stage.axes), 0, row_rank);
  Sym cost;
  for (const Work& work : works) cost += work.units * work.unit_cost;
  return {"rows", product(rows), cost, [=, &jobs](Builder& b, const Point&, const Sym& unit) {
            const Index row = split_position(b, unit, rows);
            for (size_t i = 0; i < jobs.size(); ++i) {
              const Point point =
                  Point(jobs[i].stage).with(part(jobs[i].stage.axes, 0, row_rank), row);
              b.loop("unit", works[i].units, std::bind_front(works[i].emit, std::ref(b), point));
            }
          }};
}

/// Two for each multiply-add, and one for any other operation of the model.
Sym count_flops(const Stage& stage) {
  const Sym results = product(extents_of(stage.axes));
  const Sym elements = results * product(extents_of(stage.reduction));
  if (stage.anchor) return elements * (stage.anchor->as<prim::Contract>() ? 2 : 1);
  return results *
         std::ranges::count_if(stage.nodes, [](const Node* node) { return node->as<prim::Map>(); });
}

}  // namespace

Kernel build_kernel(const Group& group, const Stages& stages, const Target& target) {
  Kernel kernel;
  Builder b(kernel.function);

  const auto add_scratch = [&](DType dtype, const Sym& count) {
    const Sym end = kernel.scratch_bytes + loops::aligned_size(count * size_of(dtype));
    return b.add_buffer({Buffer::Space::Scratch, dtype, std::exchange(kernel.scratch_bytes, end)});
  };
  std::unordered_map<StorageId, loops::BufferId> buffers;
  const auto buffer_of = [&](StorageId id) {
    if (buffers.contains(id)) return buffers[id];
    const Storage& storage = stages.storages[id];
    const DType dtype = loops::holder_of(storage.type.dtype);
    if (storage.role == Storage::Role::Row) {
      return buffers[id] = add_scratch(dtype, product(picked(storage.type.shape, storage.order)));
    }
    kernel.arguments.push_back(id);
    return buffers[id] =
               b.add_buffer({Buffer::Space::Argument, dtype, std::ssize(kernel.arguments) - 1});
  };
  const auto add_fault = [&](std::string message) {
    kernel.messages.push_back(std::move(message));
    return static_cast<int>(kernel.messages.size());
  };

  const int row_rank = group.stages.size() > 1 ? group.row_rank : 0;
  std::deque<Job> jobs;
  for (size_t i = 0; i < group.stages.size(); ++i) {
    const Stage& stage = *group.stages[i];
    LoopOrder order = group.orders[i];
    const std::vector<Axis> rows = part(stage.axes, 0, row_rank);
    std::erase_if(order.axes, [&](const Axis& axis) { return contains(rows, axis); });
    jobs.push_back(
        {stage, target, formulas_of(stage, stages, {buffer_of, add_fault}), order, add_scratch});
    kernel.flops += count_flops(stage);
  }
  const Work work = jobs.size() > 1 ? schedule_rows(jobs, row_rank) : choose_schedule(jobs[0]);

  const Sym units_in_task = max(kTaskCost / work.unit_cost, 1);
  kernel.schedule = work.schedule;
  kernel.tasks = ceil_div(work.units, units_in_task);
  kernel.function.task = Sym::index("task", kernel.tasks);
  const Sym first = kernel.function.task * units_in_task;
  b.loop("unit", min(units_in_task, work.units - first), [&](const Sym& i) {
    work.emit(b, Point(jobs[0].stage), b.let("unit", first + i, work.units));
  });
  return kernel;
}

}  // namespace ingot::schedule
