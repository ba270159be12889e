#include "schedule/kernel.hpp"

#include <deque>

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"

namespace ingot::schedule {
namespace {

using loops::Buffer;
using loops::Builder;
using plan::Bands;
using plan::Group;
using plan::LoopOrder;

/// Instructions in a task: a few microseconds, so that handing one to a thread costs little.
constexpr int64_t kTaskCost = 1 << 14;

Work choose_schedule(const Job& job) {
  const Kind& kind = kind_of_stage(job.stage);
  switch (job.core.processor) {
    case Processor::Cpu: return kind.on_cpu(job);
    case Processor::Gpu: return kind.on_gpu(job);
    case Processor::Microcontroller: return kind.on_microcontroller(job);
  }
  bug("a core is one of these");
}

/// One unit takes a row through every stage.
Work schedule_rows(const std::deque<Job>& jobs, const Shape& rows) {
  const std::vector<Work> works = transformed(jobs, choose_schedule);

  Sym cost;
  for (const Work& work : works) cost += work.units * work.unit_cost;
  const int threads = std::ranges::max(transformed(works, std::mem_fn(&Work::threads)));
  const auto emit = [=, &jobs](Builder& b, const Point&, const Sym& unit) {
    const Index row = split_position(b, unit, rows);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Point point = Point(jobs[i].stage).with(part(jobs[i].stage.axes, 0, rows.size()), row);
      const auto emit_unit = std::bind_front(works[i].emit, std::ref(b), point);
      works[i].threads == threads ? b.loop("unit", works[i].units, emit_unit)
                                  : share_out(b, threads, works[i].units, emit_unit);
      if (threads > 1) b.barrier();
    }
  };
  return {"rows", product(rows), cost, emit, threads};
}

/// Skips the rows whose condition is false, which nearly all are taken to be.
Work only_where(const Work& rows, loops::BufferId flags, const Storage& condition) {
  constexpr int64_t kRowsInTask = 16;
  return {"fallback", rows.units, kTaskCost / kRowsInTask,
          [=](Builder& b, const Point& point, const Sym& unit) {
            const Sym offset = condition.offset(split_position(b, unit, condition.type.shape));
            b.branch(b.load({flags, offset}, {DType::Bool}), [&] { rows.emit(b, point, unit); });
          },
          rows.threads};
}

/// One unit takes a band through every stage.
Work schedule_bands(const std::deque<Job>& jobs, const Bands& bands) {
  const std::vector<Work> works = transformed(jobs, choose_schedule);
  Sym cost;
  for (const Work& work : works) cost += work.units * work.unit_cost;
  const Shape counts = extents_of(bands.axes);
  return {fmt::format("{} of {}", bands.axes.empty() ? "stream" : "bands",
                      fmt::join(transformed(works, std::mem_fn(&Work::schedule)), ", ")),
          product(counts), bands.in_first(cost),
          [=, &jobs, &bands](Builder& b, const Point&, const Sym& unit) {
            for (const auto& [variable, value] : joined(
                     bind_all(variables_of(bands.axes), delinearize(unit, counts)), bands.origins))
              b.bind(variable, value);
            for (size_t i = 0; i < jobs.size(); ++i) {
              const Point corner(jobs[i].stage, bands.regions[i].first);
              b.loop("unit", works[i].units, std::bind_front(works[i].emit, std::ref(b), corner));
            }
          }};
}

/// Gives the axes the extents that one unit of the group covers, and leaves out those that are 1.
LoopOrder within_unit(LoopOrder order, const Stage& stage, const Shape& extents) {
  for (Axis& axis : order.axes)
    axis.extent = extents[std::ranges::find(stage.axes, axis) - stage.axes.begin()];
  std::erase_if(order.axes, [](const Axis& axis) { return axis.extent == 1; });
  return order;
}

void add_tasks(Kernel& kernel, Builder& b, const Work& work, const Point& origin,
               const Core& core) {
  const Sym units_in_task =
      max(core.is_microcontroller() ? work.units : kTaskCost / work.unit_cost, 1);
  kernel.tasks = ceil_div(work.units, units_in_task);
  kernel.function.task = Sym::index("task", kernel.tasks);
  const Sym first = kernel.function.task * units_in_task;
  b.loop("unit", min(units_in_task, work.units - first),
         [&](const Sym& i) { work.emit(b, origin, b.let("unit", first + i, work.units)); });
}

}  // namespace

Kernel build_kernel(const Group& group, const Stages& stages, const Core& core, KnownKernels& known,
                    const OffsetOf& offset_of) {
  Kernel kernel{
      .function = {.is_reproducible = core.is_reproducible, .has_own_sine = !core.is_gpu()}};
  Builder b(kernel.function);

  const auto add_scratch = [&](DType dtype, const Sym& count) {
    const Sym end =
        kernel.scratch_bytes + loops::aligned_size(count * size_of(dtype), core.alignment());
    return b.add_buffer({Buffer::Space::Scratch, dtype, std::exchange(kernel.scratch_bytes, end)});
  };
  std::unordered_map<StorageId, loops::BufferId> buffers;
  const auto buffer_of = [&](StorageId id) {
    if (buffers.contains(id)) return buffers[id];
    const Storage& storage = stages.storages[id];
    const DType dtype = loops::holder_of(storage.type.dtype);
    if (storage.role == Storage::Role::Scratch) {
      return buffers[id] = add_scratch(dtype, storage.elements());
    }
    kernel.arguments.push_back(id);
    buffers[id] = b.add_buffer({Buffer::Space::Argument, dtype, std::ssize(kernel.arguments) - 1});
    if (core.is_gpu()) describe_gpu_argument(kernel.function, buffers[id], storage, offset_of(id));
    return buffers[id];
  };
  const auto add_fault = [&](std::string message) {
    kernel.messages.push_back(std::move(message));
    return static_cast<int>(kernel.messages.size());
  };

  const KernelScope scope{buffer_of, add_fault, core.is_gpu()};

  const std::optional<StorageId> condition = group.stages[0]->condition;
  const bool has_rows = (group.stages.size() > 1 || condition) && !group.bands;
  std::deque<Stage> parts;
  std::deque<Job> jobs;
  for (size_t i = 0; i < group.stages.size(); ++i) {
    const Stage& stage = *group.stages[i];
    const Kind& kind = kind_of_stage(stage);
    Shape extents = group.bands ? group.bands->regions[i].extents : extents_of(stage.axes);
    if (has_rows) std::fill_n(extents.begin(), group.row_rank, 1);
    Stage& in_unit = parts.emplace_back(stage);
    for (size_t axis = 0; axis < extents.size(); ++axis) in_unit.axes[axis].extent = extents[axis];
    jobs.push_back({in_unit, core, kind.formulas({stage, stages, scope}),
                    within_unit(group.orders[i], stage, extents), add_scratch,
                    threads_for_rows(group, core), kernel.function});
    if (!condition) kernel.flops += kind.flops(stage);
  }
  if (jobs.size() == 1 && !condition) kernel.recipe = kind_of_stage(jobs[0].stage).recipe(jobs[0]);
  if (!kernel.recipe.empty()) {
    // The function has only its buffers so far.
    kernel.recipe += print(kernel.function);
    if (const auto earlier = known.find(kernel.recipe); earlier != known.end()) {
      kernel.schedule = earlier->second.schedule;
      kernel.tasks = earlier->second.tasks;
      kernel.scratch_bytes = earlier->second.scratch_bytes;
      return kernel;
    }
  }
  Work work = group.bands ? schedule_bands(jobs, *group.bands)
              : has_rows
                  ? schedule_rows(jobs, part(extents_of(group.stages[0]->axes), 0, group.row_rank))
                  : choose_schedule(jobs[0]);
  if (condition) work = only_where(work, buffer_of(*condition), stages.storages[*condition]);

  kernel.schedule = work.schedule;
  (core.is_gpu() ? add_gpu_tasks : add_tasks)(kernel, b, work, Point(jobs[0].stage), core);
  if (!kernel.recipe.empty())
    known[kernel.recipe] = {{}, kernel.schedule, kernel.tasks, kernel.scratch_bytes};
  return kernel;
}

}  // namespace ingot::schedule
