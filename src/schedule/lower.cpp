#include "schedule/lower.hpp"

#include <map>
#include <set>

#include "base/vectors.hpp"
#include "loops/builder.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/kernel.hpp"
#include "schedule/plan_function.hpp"

namespace ingot::schedule {
namespace {

using loops::Program;

/// The arguments of `Program::run`.
enum RunArgument : uint8_t { kWeights, kArena, kFirstInput };

void describe_ports(const Graph& graph, Program& program) {
  const auto port = [](const NamedValue& x) { return Program::Port{x.name, x.value.type()}; };
  program.inputs = transformed(graph.inputs(), port);
  program.outputs = transformed(graph.outputs(), port);
  for (const Program::Port& input : program.inputs) {
    for (const Sym& size : input.type.shape) {
      if (size.atom() && !contains(program.dims, size.atom()->name))
        program.dims.push_back(size.atom()->name);
    }
  }
}

/// Where each storage that a kernel uses lies, among the arguments of `run`.
std::map<StorageId, loops::Address> place_storages(const std::vector<Storage>& storages,
                                                   const std::vector<Kernel>& kernels,
                                                   Program& program) {
  std::map<StorageId, loops::Address> places;
  std::map<StorageId, loops::Lifetime> temporaries;
  for (int step = 0; step < kernels.size(); ++step) {
    for (const StorageId id : kernels[step].arguments) {
      const Storage& storage = storages[id];
      if (storage.role == Storage::Role::Temporary) {
        temporaries.try_emplace(id, loops::Lifetime{storage.bytes(), step, step})
            .first->second.last_step = step;
      } else if (storage.role != Storage::Role::Weight) {
        const int first =
            kFirstInput + (storage.role == Storage::Role::Output ? program.inputs.size() : 0);
        places[id] = {first + storage.position, 0};
      } else if (places.try_emplace(id, loops::Address{kWeights, program.weight_bytes}).second) {
        // Weights lie in the order of their use, so that prefetching runs on into the next.
        program.weights.push_back({program.weight_bytes, storage.weight});
        program.weight_bytes += *loops::aligned_size(storage.bytes()).constant();
      }
    }
  }
  const loops::MemoryPlan plan =
      loops::plan_memory(transformed(temporaries, [](const auto& x) { return x.second; }));
  for (int i = 0; const auto& [id, lifetime] : temporaries)
    places[id] = {kArena, plan.offsets[i++]};
  program.arena_bytes = plan.total_bytes;
  return places;
}

std::vector<std::pair<std::string, std::string>> covered_nodes(const Group& group) {
  std::map<int, const Origin*> in_order;
  for (const Stage* stage : group.stages) {
    for (const Node* node : stage->nodes) {
      // Equal constants and their views are shared, so their origins may lie far away.
      const Value source = behind_views({node, 0});
      if (node->origin && !source.node().as<prim::Constant>())
        in_order[node->id] = node->origin.get();
    }
  }
  std::set<const Origin*> seen;
  std::vector<std::pair<std::string, std::string>> nodes;
  for (const auto& [id, origin] : in_order) {
    if (seen.insert(origin).second) nodes.emplace_back(origin->name, origin->op_type);
  }
  return nodes;
}

}  // namespace

Program lower(const Graph& graph, const Target& target) {
  Stages stages = fuse(graph);
  choose_layouts(stages);
  const std::vector<Group> groups = group_rows(stages);
  std::vector<Kernel> kernels =
      transformed(groups, [&](const Group& group) { return build_kernel(group, stages, target); });

  Program program;
  describe_ports(graph, program);
  const auto places = place_storages(stages.storages, kernels, program);
  build_plan_function(graph, transformed(kernels, std::mem_fn(&Kernel::scratch_bytes)), program);

  loops::Builder run(program.run);
  for (int i = 0; i < kFirstInput + program.inputs.size() + program.outputs.size(); ++i) {
    run.add_buffer({loops::Buffer::Space::Argument, DType::U8, i});
  }
  std::unordered_map<std::string, int> kernel_ids;
  for (int step = 0; step < kernels.size(); ++step) {
    Kernel& kernel = kernels[step];
    const auto [known, is_new] =
        kernel_ids.try_emplace(print(kernel.function), program.kernels.size());
    if (is_new) program.kernels.push_back(std::move(kernel.function));

    Sym bytes;
    for (const StorageId id : kernel.arguments) bytes += stages.storages[id].bytes();
    run.launch({step, known->second,
                transformed(kernel.arguments, [&](StorageId id) { return places.at(id); }),
                kernel.tasks, kernel.flops, bytes, static_cast<int>(program.messages.size() + 1)});
    std::ranges::move(kernel.messages, std::back_inserter(program.messages));
    program.steps.push_back({known->second, kernel.schedule,
                             groups[step].stages.back()->writes[0].value.type(),
                             covered_nodes(groups[step])});
  }
  return program;
}

}  // namespace ingot::schedule
