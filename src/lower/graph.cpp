#include "lower/graph.hpp"

#include <map>
#include <set>
#include <unordered_set>

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "graph/binders.hpp"

#include "loops/memory_plan.hpp"
#include "lower/lowered_operator.hpp"
#include "lower/size_check.hpp"
#include "lower/written.hpp"
#include "ops/collectives.hpp"
#include "schedule/kind.hpp"
#include "schedule/micro/slide.hpp"

namespace ingot::lower {
namespace {

using plan::Group;
using plan::Region;
using plan::Stage;
using plan::Storage;
using plan::StorageId;
using plan::Stream;
using plan::Write;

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

/// All of a tensor, unless the group has fewer points, as when it gathers from a large table.
Sym bytes_touched(const Group& group, StorageId id, const Storage& storage) {
  if (group.stages[0]->condition) return 0;
  Sym points;
  for (const Stage* stage : group.stages)
    points += product(extents_of(joined(stage->axes, stage->reduction))) *
              std::ranges::count(stage->storages(), id);
  return min(points * size_of(storage.type.dtype), storage.bytes());
}

/// What waits until some sizes are known: from the graph's start, or from a node that binds them.
struct Waiting {
  std::vector<std::pair<const Node*, Shape>> large_shapes;
  std::map<StorageId, loops::Lifetime> temporaries;
  std::vector<StorageId> outputs;
};

class GraphLowering {
 public:
  GraphLowering(RunBuilder& run, const Graph& graph, plan::Plan& plan, const Core& core,
                const Addresses& inputs, const OutputMemory& outputs)
      : run_(run),
        core_(core),
        inputs_(inputs),
        outputs_(outputs),
        binders_(graph),
        requirements_(requirements_by_binder(graph)),
        plan_(plan),
        is_traced_(run.traced == &graph) {
    find_large_shapes(graph);
    find_lifetimes();
  }

  void lower() {
    proceed_after(nullptr);
    auto stream = plan_.streams.begin();
    for (int step = 0; step < plan_.groups.size(); ++step) {
      const Stage& first = *plan_.groups[step].stages[0];
      if (stream != plan_.streams.end() && stream->first_group == step) {
        add_stream(*stream);
        step = stream++->last_group();
      } else if (first.is_control() && !first.anchor->as<prim::Extern>()) {
        add_control(*first.anchor);
      } else if (const auto alias = std::ranges::find(plan_.aliases, step, &plan::Alias::copy);
                 alias != plan_.aliases.end()) {
        run_.branch(
            outputs_.holds_input(*alias), [] {},
            [&] { add_step(plan_.groups[step], live_bytes_[step]); });
      } else {
        add_step(plan_.groups[step], live_bytes_[step]);
      }
    }
    for (const plan::Alias& alias : outputs_.committed) commit(alias);
  }

 private:
  void commit(const plan::Alias& alias) {
    run_.commit();
    places_[plan_.groups[alias.copy].stages[0]->writes[0].storage] = inputs_[alias.input];
    for (const int step : alias.updates) add_step(plan_.groups[step], live_bytes_[last_step()]);
  }

  int last_step() const { return std::ssize(plan_.groups) - 1; }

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
    return waiting_[binders_.last_for(plan_.stages.storages[id].type.shape)];
  }

  /// All that a stream touches is needed in each round, but for windows that keep no rows.
  void hold_through(const Stream& stream) {
    for (int step = stream.first_group; step <= stream.last_group(); ++step) {
      for (const StorageId id : plan_.groups[step].stages[0]->storages()) {
        const bool is_passing = stream.windows.contains(id) && stream.windows.at(id).kept == 0;
        if (is_passing || plan_.stages.storages[id].role != Storage::Role::Temporary) continue;
        loops::Lifetime& lifetime = waiting_for(id).temporaries.at(id);
        lifetime.first_step = std::min(lifetime.first_step, stream.first_group);
        lifetime.last_step = std::max(lifetime.last_step, stream.last_group());
      }
    }
  }

  void hold_to_the_end(const Stage& stage) {
    for (const StorageId id : stage.storages()) {
      if (plan_.stages.storages[id].role == Storage::Role::Temporary)
        waiting_for(id).temporaries.at(id).last_step = last_step();
    }
  }

  void find_lifetimes() {
    for (int step = 0; step < plan_.groups.size(); ++step) {
      for (const Stage* stage : plan_.groups[step].stages) {
        for (const StorageId id : stage->storages()) {
          const Storage& storage = plan_.stages.storages[id];
          if (storage.role != Storage::Role::Temporary) continue;
          waiting_for(id)
              .temporaries.try_emplace(id, loops::Lifetime{storage.bytes(), step, step})
              .first->second.last_step = step;
        }
      }
    }
    for (const Stream& stream : plan_.streams) hold_through(stream);
    for (const plan::Alias& alias : outputs_.committed) {
      for (const int step : alias.updates) hold_to_the_end(*plan_.groups[step].stages[0]);
    }
    live_bytes_.resize(plan_.groups.size() + 1);
    for (const auto& [binder, waiting] : waiting_) {
      for (const auto& [id, lifetime] : waiting.temporaries) {
        live_bytes_[lifetime.first_step] += lifetime.bytes;
        live_bytes_[lifetime.last_step + 1] += -lifetime.bytes;
      }
    }
    std::partial_sum(live_bytes_.begin(), live_bytes_.end(), live_bytes_.begin());
    for (StorageId id = 0; id < plan_.stages.storages.size(); ++id) {
      if (plan_.stages.storages[id].role == Storage::Role::Output)
        waiting_for(id).outputs.push_back(id);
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
      run_.require(run_.test(requirement->non_negative), requirement->message, requirement->cause);
    }
    if (!waiting.temporaries.empty()) {
      const auto lifetimes =
          transformed(waiting.temporaries, [](const auto& x) { return x.second; });
      const loops::MemoryPlan plan = core_.is_microcontroller()
                                         ? loops::plan_memory_tightly(lifetimes, core_.alignment())
                                         : loops::plan_memory(lifetimes);
      const loops::BufferId arena = run_.reserve(run_.add_arenas(1), plan.total_bytes).buffer;
      for (int i = 0; const auto& [id, lifetime] : waiting.temporaries)
        places_[id] = {arena, plan.offsets[i++]};
    }
    for (const StorageId id : waiting.outputs)
      places_[id] = outputs_.place(plan_.stages.storages[id].position);
  }

  loops::Address place_of(StorageId id) {
    const Storage& storage = plan_.stages.storages[id];
    if (storage.role == Storage::Role::Input) return inputs_[storage.position];
    if (storage.role == Storage::Role::Weight && !places_.contains(id))
      places_[id] = run_.weight(storage.weight);
    return places_.at(id);
  }

  void add_control(const Node& node) {
    Values held = node.operands;
    for (const Value& result : node.results()) {
      if (!plan_.updated.contains(result)) continue;
      for (const int position : plan_.updated.at(result)) held[position] = result;
    }
    const Addresses operands =
        transformed(held, [&](Value x) { return place_of(plan_.stages.storage_of.at(x)); });
    for (int k = 0;
         const loops::Address& result : lower_control(run_, node, plan_, core_, operands)) {
      places_[plan_.stages.storage_of.at({&node, k++})] = result;
    }
    proceed_after(&node);
  }

  void add_stream(const Stream& stream) {
    run_.loop("round", stream.end_round - stream.first_round, [&](const Sym& count) {
      const Sym round = stream.first_round + count;
      for (int step = stream.first_group; const Stream::Member& member : stream.members) {
        run_.loop("row", member.period, [&](const Sym& i) {
          add_row(stream, step, round, round * member.period - member.delay + i);
        });
        ++step;
      }
      for (const auto& [id, window] : stream.windows) {
        if (window.kept == 0) continue;
        run_.launch(schedule::slide_kernel(window, core_), {place_of(id)},
                    2 * window.kept * window.row_bytes,
                    {.result = plan_.stages.storages[id].type,
                     .after = {writer_.at(id)},
                     .live_bytes = live_bytes_[stream.last_group()]});
      }
    });
  }

  /// The kernel gets the row as a dimension, and each window from the first row that it touches.
  void add_row(const Stream& stream, int step, const Sym& round, const Sym& row) {
    const Stream::Member& member = stream.members[step - stream.first_group];
    Group group = plan_.groups[step];
    const Stage& stage = *group.stages[0];
    const Sym dim = Sym::dim("stream.row");
    const Sym variable = Sym::index("row", stage.axes[member.axis].extent);
    Region region{Index(stage.axes.size()), extents_of(stage.axes)};
    region.first[member.axis] = variable;
    region.extents[member.axis] = 1;
    group.bands = {{}, {{variable, dim}}, {region}};

    std::map<StorageId, loops::Address> whole;
    for (const auto& [id, window] : stream.windows) {
      const auto reach = member.reaches.find(id);
      const auto first_for = [&](const Sym& x) {
        return reach == member.reaches.end() ? x : x * reach->second.step + reach->second.low;
      };
      plan_.stages.storages[id].band->first[window.axis] = first_for(variable);
      whole[id] = places_[id];
      places_[id].offset +=
          (first_for(row) - round * window.period - window.first) * window.row_bytes;
    }
    run_.branch({row, stage.axes[member.axis].extent - 1 - row}, [&] {
      run_.assign(dim, run_.evaluate(row));
      add_step(group, live_bytes_[step]);
    });
    for (const auto& [id, place] : whole) places_[id] = place;
  }

  void add_step(const Group& group, const Sym& live_bytes) {
    std::set<int> after;
    std::vector<std::pair<std::string, std::string>> products;
    for (const Stage* stage : group.stages) {
      if (stage->has_tiles() && stage->anchor->origin)
        products.emplace_back(stage->anchor->origin->name, stage->anchor->origin->op_type);
      for (const StorageId id : stage->storages()) {
        if (writer_.contains(id)) after.insert(writer_[id]);
      }
    }
    const Write& result = group.stages.back()->writes[0];
    const loops::Program::Step step{
        .result = result.value.type(),
        .nodes = covered_nodes(group),
        .products = products,
        .after = {after.begin(), after.end()},
        .stored_because = std::string(plan_.stages.storages[result.storage].reason),
        .live_bytes = live_bytes};
    const int earlier_steps = run_.step_count();
    group.stages[0]->is_control() ? add_custom(*group.stages[0]->anchor, step)
                                  : add_kernel(group, step);
    if (is_traced_ && run_.step_count() > earlier_steps) {
      for (auto& written :
           written_by(group, plan_.stages, [&](StorageId id) { return place_of(id); }))
        run_.note_written(std::move(written));
    }
    for (const Stage* stage : group.stages) {
      for (const Write& write : stage->writes) writer_[write.storage] = run_.step_count() - 1;
    }
  }

  void add_custom(const Node& node, const loops::Program::Step& step) {
    const Addresses tensors = transformed(joined(node.operands, node.results()), [&](Value x) {
      return place_of(plan_.stages.storage_of.at(x));
    });
    if (const auto* exchange =
            dynamic_cast<const Exchange*>(node.as<prim::Extern>()->custom.get())) {
      // Its code is part of the runtime.
      static const auto code =
          std::make_shared<const loops::LinkedCode>(loops::LinkedCode{"embedded_collectives"});
      static const auto rank_code =
          std::make_shared<const loops::LinkedCode>(loops::LinkedCode{"embedded_rank"});
      return run_.invoke(exchange->kind() == Exchange::Kind::Rank ? rank_code : code,
                         exchange->name, node, tensors, step);
    }
    at_origin(node, [&] {
      dynamic_cast<const LoweredOperator&>(*node.as<prim::Extern>()->custom)
          .lower(run_, core_, node, tensors, step);
    });
  }

  void add_kernel(const Group& group, const loops::Program::Step& step) {
    schedule::Kernel kernel =
        schedule::build_kernel(group, plan_.stages, core_, run_.known_kernels(),
                               [&](StorageId id) { return place_of(id).offset; });
    kernel.function.sums_products = std::ranges::any_of(group.stages, [](const Stage* x) {
      return x->anchor && (x->anchor->as<prim::Contract>() || x->anchor->as<prim::Call>());
    });
    Sym bytes;
    for (const StorageId id : kernel.arguments)
      bytes += bytes_touched(group, id, plan_.stages.storages[id]);
    Addresses arguments = transformed(kernel.arguments, [&](StorageId id) { return place_of(id); });
    run_.launch(std::move(kernel), std::move(arguments), bytes, step);
  }

  RunBuilder& run_;
  const Core& core_;
  const Addresses& inputs_;
  const OutputMemory& outputs_;
  Binders binders_;
  std::unordered_map<const Node*, std::vector<const Requirement*>> requirements_;
  plan::Plan& plan_;
  bool is_traced_;
  std::unordered_map<const Node*, Waiting> waiting_;
  std::unordered_map<StorageId, loops::Address> places_;
  /// The last step so far that writes each.
  std::unordered_map<StorageId, int> writer_;
  /// Of the temporaries that exist at each group.
  Shape live_bytes_;
};

}  // namespace

plan::Plan plan_for(const Graph& graph, const Core& core) {
  return plan::make_plan(graph, core, schedule::kind_of);
}

void lower_graph(RunBuilder& run, const Graph& graph, plan::Plan& plan, const Core& core,
                 const Addresses& inputs, const OutputMemory& outputs) {
  GraphLowering(run, graph, plan, core, inputs, outputs).lower();
}

void lower_graph(RunBuilder& run, const Graph& graph, const Core& core, const Addresses& inputs,
                 const PlaceOutput& place_output) {
  plan::Plan plan = plan_for(graph, core);
  const auto never = [&](const plan::Alias&) { return run.literal({DType::Bool, false}); };
  lower_graph(run, graph, plan, core, inputs, {.place = place_output, .holds_input = never});
}

}  // namespace ingot::lower
