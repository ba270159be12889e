#include "schedule/lower_graph.hpp"

#include <map>
#include <set>
#include <unordered_set>

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "graph/binders.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/size_check.hpp"

namespace ingot::schedule {
namespace {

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

/// What waits until some sizes are known: from the graph's start, or from a node that binds them.
struct Waiting {
  std::vector<std::pair<const Node*, Shape>> large_shapes;
  std::map<StorageId, loops::Lifetime> temporaries;
  std::vector<StorageId> outputs;
};

class GraphLowering {
 public:
  GraphLowering(RunBuilder& run, const Graph& graph, const Target& target, const Addresses& inputs,
                const PlaceOutput& place_output)
      : run_(run),
        target_(target),
        inputs_(inputs),
        place_output_(place_output),
        binders_(graph),
        requirements_(requirements_by_binder(graph)),
        stages_(fuse(graph)) {
    choose_layouts(stages_);
    groups_ = group_rows(stages_);
    find_large_shapes(graph);
    find_lifetimes();
  }

  void lower() {
    proceed_after(nullptr);
    for (const Group& group : groups_) {
      group.stages[0]->is_control() ? add_control(*group.stages[0]->anchor) : add_kernel(group);
    }
  }

 private:
  void find_large_shapes(const Graph& graph) {
    std::unordered_set<Sym> seen;
    for (const Node& node : graph.nodes()) {
      for (const auto& [dtype, shape] : node.types) {
        if (range(product(shape)).high <= kMaxElements || !seen.insert(product(shape)).second)
          continue;
        waiting_[binders_.last_for(shape)].large_shapes.emplace_back(&node, shape);
      }
    }
  }

  Waiting& waiting_for(StorageId id) {
    return waiting_[binders_.last_for(stages_.storages[id].type.shape)];
  }

  void find_lifetimes() {
    for (int step = 0; step < groups_.size(); ++step) {
      for (const Stage* stage : groups_[step].stages) {
        for (const StorageId id : stage->storages()) {
          const Storage& storage = stages_.storages[id];
          if (storage.role != Storage::Role::Temporary) continue;
          waiting_for(id)
              .temporaries.try_emplace(id, loops::Lifetime{storage.bytes(), step, step})
              .first->second.last_step = step;
        }
      }
    }
    for (StorageId id = 0; id < stages_.storages.size(); ++id) {
      if (stages_.storages[id].role == Storage::Role::Output) waiting_for(id).outputs.push_back(id);
    }
  }

  void proceed_after(const Node* binder) {
    const Waiting& waiting = waiting_[binder];
    // These come first: once they hold, no other size can overflow.
    for (const auto& [node, shape] : waiting.large_shapes) {
      run_.require(is_within_limit(run_, shape),
                   node->explain(
                       fmt::format("the shape {} has more than 2^40 elements", shape_text(shape))));
    }
    for (const Requirement* requirement : requirements_[binder]) {
      run_.require(run_.test(requirement->non_negative), requirement->message);
    }
    if (!waiting.temporaries.empty()) {
      const loops::MemoryPlan plan = loops::plan_memory(
          transformed(waiting.temporaries, [](const auto& x) { return x.second; }));
      const loops::BufferId arena = run_.reserve(run_.add_arenas(1), plan.total_bytes).buffer;
      for (int i = 0; const auto& [id, lifetime] : waiting.temporaries)
        places_[id] = {arena, plan.offsets[i++]};
    }
    for (const StorageId id : waiting.outputs)
      places_[id] = place_output_(stages_.storages[id].position);
  }

  loops::Address place_of(StorageId id) {
    const Storage& storage = stages_.storages[id];
    if (storage.role == Storage::Role::Input) return inputs_[storage.position];
    if (storage.role == Storage::Role::Weight && !places_.contains(id))
      places_[id] = run_.weight(storage.weight);
    return places_.at(id);
  }

  void add_control(const Node& node) {
    const Addresses operands =
        transformed(node.operands, [&](Value x) { return place_of(stages_.storage_of.at(x)); });
    for (int k = 0; const loops::Address& result : lower_control(run_, node, target_, operands)) {
      places_[stages_.storage_of.at({&node, k++})] = result;
    }
    proceed_after(&node);
  }

  void add_kernel(const Group& group) {
    Kernel kernel = build_kernel(group, stages_, target_);
    Sym bytes;
    for (const StorageId id : kernel.arguments) bytes += stages_.storages[id].bytes();
    Addresses arguments = transformed(kernel.arguments, [&](StorageId id) { return place_of(id); });
    loops::Program::Step step{0, kernel.schedule, group.stages.back()->writes[0].value.type(),
                              covered_nodes(group)};
    run_.launch(std::move(kernel), std::move(arguments), bytes, std::move(step));
  }

  RunBuilder& run_;
  const Target& target_;
  const Addresses& inputs_;
  const PlaceOutput& place_output_;
  Binders binders_;
  std::unordered_map<const Node*, std::vector<const Requirement*>> requirements_;
  Stages stages_;
  std::vector<Group> groups_;
  std::unordered_map<const Node*, Waiting> waiting_;
  std::unordered_map<StorageId, loops::Address> places_;
};

}  // namespace

void lower_graph(RunBuilder& run, const Graph& graph, const Target& target, const Addresses& inputs,
                 const PlaceOutput& place_output) {
  GraphLowering(run, graph, target, inputs, place_output).lower();
}

}  // namespace ingot::schedule
