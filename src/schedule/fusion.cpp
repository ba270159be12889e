// Walks from the outputs to the inputs. Each value learns where it is used, and then either joins
// the stages that use it or gets a stage and memory of its own.
#include "base/vectors.hpp"
#include "schedule/invert.hpp"
#include "schedule/stage.hpp"

namespace ingot::schedule {
namespace {

/// Keeps kernels quick to compile, and the recursion over their nodes shallow.
constexpr size_t kMostNodesInStage = 128;
/// A value that takes no more steps than this, and reads no memory, is computed wherever needed.
constexpr int kMostFreeSteps = 8;

struct Use {
  enum class Need : uint8_t {
    Value,
    /// A matmul's inner loop only follows addresses.
    Address,
    /// A gather indexes memory directly.
    Storage,
  };

  int stage;
  Index index;
  /// About how often the stage evaluates it.
  int64_t evaluations;
  Need need = Need::Value;
  bool in_reduction = false;
  /// Some positions are outside it, and get a fill instead.
  bool guarded = false;

  bool operator==(const Use&) const = default;
};

int64_t typical_size(const Shape& shape) { return estimate(product(shape)); }

bool has_own_memory(const Node& node) {
  return node.as<prim::Input>() || node.as<prim::Constant>() || node.control();
}

class Fusion {
 public:
  explicit Fusion(const Graph& graph) : graph_(graph) {}

  Stages run() {
    count_free_steps();
    for (int position = 0; const auto& [name, value] : graph_.outputs()) {
      const StorageId id = add_storage({Storage::Role::Output, value.type(), position++});
      if (has_own_memory(value.node()) || !result_.storage_of.emplace(value, id).second)
        use(value, start_stage(value, id));
    }
    const std::vector<int> use_counts = count_uses(graph_);
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (use_counts[node->id] > 0) place(*node);
    }
    std::ranges::for_each(result_.stages, express_in_own_axes);
    std::ranges::reverse(result_.stages);
    return std::move(result_);
  }

 private:
  void count_free_steps() {
    for (const Node& node : graph_.nodes()) {
      const auto* constant = node.as<prim::Constant>();
      const auto* view = node.as<prim::View>();
      int steps = kMostFreeSteps + 1;
      if (node.as<prim::Iota>() || (constant && constant->tensor.size() == 1)) steps = 0;
      if (view && !view->stored) steps = view->fill ? 1 : 0;
      if (const auto* map = node.as<prim::Map>()) steps = map->function.steps.size();
      for (const Value& operand : node.operands) steps += free_steps_[operand.node().id];
      free_steps_.push_back(std::min(steps, kMostFreeSteps + 1));
    }
  }

  StorageId add_storage(Storage storage) {
    result_.storages.push_back(std::move(storage));
    return result_.storages.size() - 1;
  }

  /// Gives `value` memory, and makes its uses read that.
  StorageId store(Value value) {
    if (!result_.storage_of.contains(value)) {
      Storage storage{Storage::Role::Temporary, value.type()};
      if (const auto* input = value.node().as<prim::Input>()) {
        storage = {Storage::Role::Input, value.type(), input->position};
      } else if (const auto* constant = value.node().as<prim::Constant>()) {
        storage = {Storage::Role::Weight, value.type(), 0, constant->tensor};
      } else if (value.node().control()) {
        storage.role = Storage::Role::Result;
      }
      result_.storage_of[value] = add_storage(std::move(storage));
    }
    const StorageId id = result_.storage_of[value];
    for (const Use& use : uses_[value]) {
      result_.stages[use.stage].reads.push_back({id, use.index, use.in_reduction});
    }
    return id;
  }

  /// A stage that writes `value` to a storage. Until it is finished, it speaks in the value's axes.
  Use start_stage(Value value, StorageId storage) {
    const Index index = index_variables(value.shape(), "v");
    Stage& stage = result_.stages.emplace_back();
    stage.axes = axes_over(value.shape(), "i");
    stage.writes = {{value, variables_of(stage.axes), storage, index}};
    return {static_cast<int>(result_.stages.size() - 1), index, typical_size(value.shape())};
  }

  static void express_in_own_axes(Stage& stage) {
    if (stage.is_control()) return;
    const Write& first = stage.writes[0];
    const Bindings bindings = bind_all(index_variables(first.value.shape(), "v"), first.index);
    for (Read& read : stage.reads) read.index = substitute(read.index, bindings);
    for (Write& write : stage.writes) write.destination = substitute(write.destination, bindings);
  }

  void use(Value value, Use how) {
    std::vector<Use>& uses = uses_[value];
    // Repeats come from one stage at a time, so a look at the last few finds them.
    const auto recent = uses.end() - std::min(uses.size(), kMostNodesInStage);
    if (std::find(recent, uses.end(), how) == uses.end()) uses.push_back(std::move(how));
  }

  void place(const Node& node) {
    const Value value(&node, 0);
    if (node.as<prim::Reduce>() || node.as<prim::Contract>()) return place_anchor(node);
    if (node.as<prim::Scan>() || node.as<prim::Sort>()) return place_along_rows(value);
    if (const auto* scatter = node.as<prim::Scatter>()) return place_scatter(value, *scatter);
    if (node.control() || node.as<prim::BindDim>()) return place_control(node);
    if (const auto* concat = node.as<prim::Concat>()) return place_concat(value, *concat);
    if (is_inlined(value)) {
      for (const Use& how : uses_[value]) compute_in_stage(value, how);
      return;
    }
    const StorageId storage = store(value);
    if (!has_own_memory(node)) compute_in_stage(value, start_stage(value, storage));
  }

  bool is_inlined(Value value) {
    const std::vector<Use>& uses = uses_[value];
    const auto needs = transformed(uses, std::mem_fn(&Use::need));
    const Node& node = value.node();
    if (result_.storage_of.contains(value) || contains(needs, Use::Need::Storage)) return false;
    const bool is_free = free_steps_[node.id] <= kMostFreeSteps;
    if (node.as<prim::Input>() || node.as<prim::Constant>()) return is_free;
    if (!std::ranges::all_of(uses, is_simple, &Use::index)) return false;
    const auto* view = node.as<prim::View>();
    if (view && view->stored) return false;
    if (view && !view->fill) return true;
    if (contains(needs, Use::Need::Address)) return false;
    if (is_free) return true;
    if (uses.size() != 1 || result_.stages[uses[0].stage].nodes.size() >= kMostNodesInStage)
      return false;
    return view || uses[0].evaluations <= typical_size(value.shape());
  }

  /// Passes a use of a value on to its operands.
  void compute_in_stage(Value value, Use how) {
    const Node& node = value.node();
    result_.stages[how.stage].nodes.push_back(&node);
    const auto here = [&](const std::optional<Sym>& x) {
      return at_position(x.value_or(0), value, how.index);
    };
    Values operands = node.operands;
    if (const auto* view = node.as<prim::View>()) {
      how.index = transformed(view->index, here);
      how.guarded |= view->fill.has_value();
    } else if (const auto* gather = node.as<prim::Gather>()) {
      use(operands[0], {how.stage, transformed(gather->index, here), how.evaluations,
                        Use::Need::Storage, how.in_reduction});
      operands.erase(operands.begin());
    }
    for (const Value& operand : operands) use(operand, how);
  }

  /// Each part is written straight to its place in the whole.
  void place_concat(Value value, const prim::Concat& concat) {
    const StorageId storage = store(value);
    const Values& pieces = value.node().operands;
    Sym end = value.dim(concat.axis);
    std::optional<Use> how;
    for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
      if (how && concat.together) {
        Stage& stage = result_.stages[how->stage];
        stage.writes.push_back({*piece, variables_of(stage.axes), storage, how->index});
      } else {
        how = start_stage(*piece, storage);
        result_.stages[how->stage].nodes.push_back(&value.node());
      }
      end += -piece->dim(concat.axis);
      result_.stages[how->stage].writes.back().destination[concat.axis] += end;
      use(*piece, *how);
    }
  }

  /// The stage that uses each element of `value` exactly once becomes its epilogue.
  std::optional<int> adopt_epilogue(Value value) {
    const std::vector<Use>& uses = uses_[value];
    if (value.node().types.size() != 1 || result_.storage_of.contains(value) || uses.size() != 1) {
      return std::nullopt;
    }
    Stage& stage = result_.stages[uses[0].stage];
    if (stage.anchor || stage.writes.size() > 1 || uses[0].guarded ||
        uses[0].need != Use::Need::Value)
      return std::nullopt;
    const std::vector<Axis> axes = axes_over(value.shape(), "i");
    const auto index = invert(uses[0].index, axes_over(stage.writes[0].value.shape(), "v"), axes);
    if (!index) return std::nullopt;
    stage.axes = axes;
    stage.writes[0].index = *index;
    return uses[0].stage;
  }

  int start_own_stage(const Node& node) {
    Stage stage{.axes = axes_over(node.types[0].shape, "i")};
    const Index index = variables_of(stage.axes);
    for (const Value& result : node.results()) {
      if (uses_[result].empty() && !result_.storage_of.contains(result)) continue;
      stage.writes.push_back({result, index, store(result), index});
    }
    result_.stages.push_back(std::move(stage));
    return result_.stages.size() - 1;
  }

  void place_anchor(const Node& node) {
    const std::optional<int> epilogue = adopt_epilogue({&node, 0});
    const int id = epilogue ? *epilogue : start_own_stage(node);
    Stage& stage = result_.stages[id];
    const auto* reduce = node.as<prim::Reduce>();
    const int rank = reduce ? reduce->rank : node.as<prim::Contract>()->reduce_rank;
    stage.anchor = &node;
    stage.nodes.push_back(&node);
    stage.reduction =
        axes_over(part(node.operands[0].shape(), node.operands[0].rank() - rank), "k");
    use_operands(id);
  }

  void use_operands(int id, int first = 0) {
    const Stage& stage = result_.stages[id];
    const int64_t evaluations = typical_size(extents_of(joined(stage.axes, stage.reduction)));
    for (int operand = first; operand < stage.anchor->operands.size(); ++operand) {
      use(stage.anchor->operands[operand],
          {id, anchor_operand_index(stage, operand), evaluations,
           stage.matmul() ? Use::Need::Address : Use::Need::Value, true});
    }
  }

  int add_stage(const Node& anchor, Stage stage) {
    stage.anchor = &anchor;
    stage.nodes = {&anchor};
    result_.stages.push_back(std::move(stage));
    return result_.stages.size() - 1;
  }

  /// A scan or a sort writes along the axis that it reads.
  void place_along_rows(Value value) {
    const Shape& shape = value.node().operands[0].shape();
    Stage stage{.axes = axes_over(part(shape, 0, shape.size() - 1), "i"),
                .reduction = axes_over({shape.back()}, "k")};
    const Index index = variables_of(joined(stage.axes, stage.reduction));
    stage.writes = {{value, index, store(value), index}};
    use_operands(add_stage(value.node(), std::move(stage)));
  }

  /// One stage computes the data in the result's memory, and the next updates it there.
  void place_scatter(Value value, const prim::Scatter& scatter) {
    const StorageId storage = store(value);
    const Value updates = value.node().operands[1];
    Stage stage{.axes = axes_over(updates.shape(), "i")};
    const Index index = transformed(scatter.index, [&](const std::optional<Sym>& x) {
      return at_position(x.value_or(0), updates, variables_of(stage.axes));
    });
    stage.writes = {{value, index, storage, index}};
    use_operands(add_stage(value.node(), std::move(stage)), 1);
    const Value data = value.node().operands[0];
    use(data, start_stage(data, storage));
  }

  void place_control(const Node& node) {
    for (const Value& result : node.control() ? node.results() : Values{}) store(result);
    const int id = add_stage(node, {});
    for (const Value& operand : node.operands)
      use(operand, {id, Index(operand.rank()), 1, Use::Need::Storage});
  }

  const Graph& graph_;
  std::vector<int> free_steps_;
  std::unordered_map<Value, std::vector<Use>> uses_;
  Stages result_;
};

}  // namespace

Stages fuse(const Graph& graph) { return Fusion(graph).run(); }

}  // namespace ingot::schedule
