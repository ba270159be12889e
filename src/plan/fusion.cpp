// Walks from the outputs to the inputs. Each value learns where it is used, and then either joins
// the stages that use it or gets a stage and memory of its own.
#include "base/interrupt.hpp"
#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "ops/fallback.hpp"
#include "ops/optional_copy.hpp"
#include "plan/invert.hpp"
#include "plan/stage.hpp"

namespace ingot::plan {
namespace {

/// Keeps kernels quick to compile, and the recursion over their nodes shallow.
constexpr size_t kMostNodesInStage = 128;
/// A value that takes no more steps than this, and reads no memory, is computed wherever needed.
constexpr int kMostFreeSteps = 8;
constexpr int64_t kShortestTransposed = 16;
/// Each broadcast that is decided at run time multiplies an index by one more factor.
constexpr size_t kMostFactorsInIndex = 4;
/// Windows that read each element so often had better find their padding in memory than test for
/// it.
constexpr int64_t kFewestReadsOfPaddedCopy = 16;

constexpr std::string_view kNeededWhole = "what uses it needs all of it in memory";
constexpr std::string_view kUsedTwice = "it is used in more than one place";
constexpr std::string_view kOverwritten = "a scatter overwrites what it is computed from";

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
  /// As in Read.
  Index likely_index = {};

  bool operator==(const Use&) const = default;
};

int64_t typical_size(const Shape& shape) { return estimate(product(shape)); }

bool has_own_memory(const Node& node) {
  return node.as<prim::Input>() || node.as<prim::Constant>() || node.control();
}

/// A copy of such a value would take more room, and longer to read, than its source. That is in
/// memory, or is of halves or bytes, which are better stored in its place.
bool only_widens(const Node& node) {
  const auto* map = node.as<prim::Map>();
  if (!map || map->function.steps.size() != 1 || map->function.steps[0].op != ScalarOp::Cast)
    return false;
  const Value source = node.operands[0];
  return size_of(node.types[0].dtype) > size_of(source.dtype()) &&
         (has_own_memory(source.node()) || is_half(source.dtype()) ||
          bit_width(source.dtype()) == 8);
}

/// The operand's axes in the order in which the view has them, if it only transposes.
std::optional<Axes> order_of_axes(const prim::View& view, const Shape& operand) {
  Axes order;
  for (int own = 0; const Sym& variable : index_variables(view.shape)) {
    const Sym& size = view.shape[own++];
    if (size == 1) continue;
    const size_t axis = std::ranges::find(view.index, variable) - view.index.begin();
    if (axis == operand.size() || operand[axis] != size || !variable.atom()) return std::nullopt;
    order.push_back(axis);
  }
  const Axes rest = other_axes(order, operand.size());
  return product(picked(operand, rest)) == 1 ? std::optional(joined(rest, order)) : std::nullopt;
}

bool has_long_product(const Index& index) {
  return std::ranges::any_of(index, [](const Sym& x) {
    return !x.is_constant() && x.terms()[0].factors.size() > kMostFactorsInIndex;
  });
}

/// Whether a view extends the last axis of an input, along which vectors will run.
bool pads_rows_of_input(const Node& view) {
  const Value source = view.operands[0];
  return behind_views(source).node().as<prim::Input>() && source.rank() > 0 &&
         source.rank() == view.types[0].shape.size() &&
         source.dim(-1) != view.types[0].shape.back();
}

/// Whether a node reduces windows of a convolution's result, which has its channels last.
bool pools_convolution(const Node& node) {
  const Shape& shape = node.types[0].shape;
  if (!node.as<prim::Reduce>() || shape.size() < 4 ||
      std::min(estimate(shape[1]), estimate(shape.back())) < kShortestTransposed)
    return false;
  const Node* source = &node;
  while (source->as<prim::Reduce>() || source->as<prim::View>() || source->as<prim::Map>())
    source = &source->operands[0].node();
  const auto* contract = source->as<prim::Contract>();
  return contract && contract->reduce_rank > 1;
}

/// Where a gather would read if its positions counted along the axes that they vary with.
Index index_if_in_order(const Node& gather) {
  const std::vector<std::optional<Sym>>& index = gather.as<prim::Gather>()->index;
  const Index known = transformed(index, [](const std::optional<Sym>& x) { return x.value_or(0); });
  const auto moves = [](const Index& some, const Sym& variable) {
    return std::ranges::any_of(some, [&](const Sym& x) { return depends_on(x, variable); });
  };
  Index likely = known;
  for (size_t axis = 0, operand = 1; axis < index.size(); ++axis) {
    if (index[axis]) continue;
    const auto* broadcast = gather.operands[operand++].node().as<prim::View>();
    for (const Sym& variable : index_variables(gather.types[0].shape)) {
      if (broadcast && variable.atom() && moves(broadcast->index, variable) &&
          !moves(known, variable))
        likely[axis] += variable;
    }
  }
  return likely;
}

class Fusion {
 public:
  Fusion(const Graph& graph, const KindOf& kind_of, const UpdatedOperands& updated, bool is_for_cpu)
      : graph_(graph),
        kind_of_(kind_of),
        updated_(updated),
        is_for_cpu_(is_for_cpu),
        use_counts_(count_uses(graph)) {}

  Stages run() {
    count_free_steps();
    for (int position = 0; const auto& [name, value] : graph_.outputs()) {
      const StorageId id = add_storage({Storage::Role::Output, value.type(), position++});
      if ((has_own_memory(value.node()) && !updated_.contains(value)) ||
          !result_.storage_of.emplace(value, id).second)
        use(value, start_stage(value, id));
    }

    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (use_counts_[node->id] > 0) place(*node);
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
  StorageId store(Value value, std::string_view reason) {
    if (!result_.storage_of.contains(value)) {
      Storage storage{.role = Storage::Role::Temporary,
                      .type = value.type(),
                      .order = orders_.contains(value) ? orders_[value] : Axes{},
                      .reason = reason};
      if (const auto* input = value.node().as<prim::Input>()) {
        storage = {Storage::Role::Input, value.type(), input->position};
      } else if (const auto* constant = value.node().as<prim::Constant>()) {
        storage = {Storage::Role::Weight, value.type(), 0, constant->tensor};
      } else if (value.node().control() && !updated_.contains(value)) {
        storage.role = Storage::Role::Result;
      }
      result_.storage_of[value] = add_storage(std::move(storage));
    }
    const StorageId id = result_.storage_of[value];
    for (const Use& use : uses_[value]) {
      result_.stages[use.stage].reads.push_back(
          {id, use.index, use.in_reduction, use.likely_index});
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
    std::vector<Read> reads;
    for (Write& write : stage.writes) {
      const Bindings bindings = bind_all(index_variables(write.value.shape(), "v"), write.index);
      write.destination = substitute(write.destination, bindings);
      const bool is_first = &write == stage.writes.data();
      for (const Read& read : is_first || write.piece ? stage.reads : std::vector<Read>{}) {
        const Index index = substitute(read.index, bindings);
        if (is_first || index != read.index)
          reads.push_back(
              {read.storage, index, read.in_reduction, substitute(read.likely_index, bindings)});
      }
    }
    stage.reads = std::move(reads);
  }

  void use(Value value, Use how) {
    std::vector<Use>& uses = uses_[value];
    // Repeats come from one stage at a time, so a look at the last few finds them.
    const auto recent = uses.end() - std::min(uses.size(), kMostNodesInStage);
    if (std::find(recent, uses.end(), how) == uses.end()) uses.push_back(std::move(how));
  }

  void place(const Node& node) {
    check_for_interrupt();
    const Value value(&node, 0);
    if (node.as<prim::Contract>() && is_absorbed(value)) return;
    if (node.as<prim::Reduce>() || node.as<prim::Contract>() ||
        (node.as<prim::Call>() && !node.as<composites::Fallback>() &&
         !node.as<composites::OptionalCopy>()))
      return place_anchor(node);
    if (node.as<prim::Scan>() || node.as<prim::Sort>()) return place_along_rows(value);
    if (const auto* scatter = node.as<prim::Scatter>()) return place_scatter(value, *scatter);
    if (node.control() || node.as<prim::BindDim>() || node.as<prim::Extern>())
      return place_control(node);
    if (const auto* concat = node.as<prim::Concat>()) return place_concat(value, *concat);
    if (dictates_layout(value)) return;
    const std::string_view reason = reason_to_store(value);
    if (reason.empty()) {
      for (const Use& how : uses_[value]) compute_in_stage(value, how);
      return;
    }
    const StorageId storage = store(value, reason);
    if (!has_own_memory(node)) compute_in_stage(value, start_stage(value, storage));
  }

  /// A stored transposition needs no copy if its operand can be stored in that order.
  bool dictates_layout(Value value) {
    const auto* view = value.node().as<prim::View>();
    if (!view || !view->stored || view->fill || result_.storage_of.contains(value) ||
        contains(transformed(uses_[value], std::mem_fn(&Use::need)), Use::Need::Storage)) {
      return false;
    }
    const Value source = value.node().operands[0];
    const std::optional<Axes> order = order_of_axes(*view, source.shape());
    if (!order) return false;
    const auto* inner = source.node().as<prim::View>();
    if (has_own_memory(source.node()) || result_.storage_of.contains(source) ||
        (inner && inner->stored))
      orders_[source] = sequence(0, source.rank());
    const auto significant = [&](Axes axes) {
      std::erase_if(axes, [&](int axis) { return source.dim(axis) == 1; });
      return axes;
    };
    if (significant(orders_.try_emplace(source, *order).first->second) != significant(*order))
      return false;
    for (Use how : uses_[value]) {
      how.need = Use::Need::Storage;
      compute_in_stage(value, how);
    }
    return true;
  }

  /// Empty if the value is computed where it is used.
  std::string_view reason_to_store(Value value) {
    const std::vector<Use>& uses = uses_[value];
    const auto needs = transformed(uses, std::mem_fn(&Use::need));
    const Node& node = value.node();
    if (result_.storage_of.contains(value) || contains(needs, Use::Need::Storage))
      return kNeededWhole;
    const bool is_free = free_steps_[node.id] <= kMostFreeSteps;
    if (node.as<prim::Input>() || node.as<prim::Constant>()) return is_free ? "" : kNeededWhole;
    if (!std::ranges::all_of(uses, is_simple, &Use::index) ||
        (node.as<prim::Map>() && std::ranges::any_of(uses, has_long_product, &Use::index)))
      return "the index that it is read at is too complex";
    const auto* view = node.as<prim::View>();
    if (view && view->stored) return "it is copied into the order in which it is read";
    // Storing a part of a scatter's data costs less than copying all of it.
    for (const Use& how : uses) {
      const Value data = overwritten_operand(node, how.stage);
      if (data && typical_size(value.shape()) < typical_size(data.shape())) return kOverwritten;
    }
    if (view && !view->fill) return "";
    if (contains(needs, Use::Need::Address))
      return "a matmul reads it, and takes its operands from memory";
    if (view && is_for_cpu_ && uses.size() == 1 && pads_rows_of_input(node) &&
        uses[0].evaluations >= kFewestReadsOfPaddedCopy * typical_size(node.operands[0].shape()))
      return "wide windows read it, which would test for its padding at each step";
    const auto is_once_over = [&](const Use& how) {
      return how.evaluations <= typical_size(value.shape());
    };
    if (is_free || (only_widens(node) && std::ranges::all_of(uses, is_once_over))) return "";
    if (uses.size() != 1) return kUsedTwice;
    const Stage& stage = result_.stages[uses[0].stage];
    if (stage.anchor && narrows_sums(node))
      return "it takes less room than the sums that it comes from";
    if (stage.nodes.size() >= kMostNodesInStage * (stage.writes.size() > 1 ? 2 : 1))
      return "the kernel that uses it would grow too long";
    return view || is_once_over(uses[0])
               ? ""
               : "each element is used many times, and would be computed as often";
  }

  /// What the node reads that would have been updated in place by that stage, if anything.
  Value overwritten_operand(const Node& node, int stage) const {
    if (first_update_.empty()) return {};
    for (const Value& operand : node.operands) {
      const auto update = first_update_.find(behind_views(operand));
      if (update != first_update_.end() && stage <= update->second) return update->first;
    }
    return {};
  }

  /// Whether the node ends an epilogue that leaves a contraction's results in fewer bytes.
  bool narrows_sums(const Node& node) const {
    if (!node.as<prim::Map>() || size_of(node.types[0].dtype) >= size_of(node.operands[0].dtype()))
      return false;
    const Node* source = &node.operands[0].node();
    for (size_t steps = 0; steps < kMostNodesInStage && use_counts_[source->id] == 1; ++steps) {
      if (!source->as<prim::Map>() && !source->as<prim::View>())
        return source->as<prim::Contract>();
      source = &source->operands[0].node();
    }
    return false;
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
      use(operands[0],
          {how.stage, transformed(gather->index, here), how.evaluations, Use::Need::Storage,
           how.in_reduction, false, transformed(index_if_in_order(node), here)});
      operands.erase(operands.begin());
    } else if (node.as<composites::Fallback>()) {
      for (const Value x : {operands[kFallbackCondition], operands[kReplacement]})
        use(x, {how.stage, part(how.index, 0, x.rank()), how.evaluations, Use::Need::Storage,
                how.in_reduction});
      operands = {operands[kUsual]};
    } else if (node.as<composites::OptionalCopy>()) {
      operands = {operands[composites::OptionalCopy::kCopy]};
    }
    for (const Value& operand : operands) use(operand, how);
  }

  /// Each part is written straight to its place in the whole.
  void place_concat(Value value, const prim::Concat& concat) {
    if (concat.together && adopt_epilogue_of_parts(value, concat.axis)) return;
    const StorageId storage = store(value, "the parts of a concatenation are written in place");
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

  /// Empty if the stage that uses `value` can be computed along with it, should the index allow.
  std::string_view reason_against_epilogue(Value value) {
    const std::vector<Use>& uses = uses_[value];
    if (value.node().types.size() != 1 || uses.size() != 1) return kUsedTwice;
    if (result_.storage_of.contains(value) || uses[0].need == Use::Need::Storage)
      return kNeededWhole;
    const Stage& stage = result_.stages[uses[0].stage];
    if (stage.anchor || stage.writes.size() > 1)
      return "the kernel that uses it has a sum of its own";
    if (overwritten_operand(value.node(), uses[0].stage)) return kOverwritten;
    return uses[0].guarded ? "it is padded before it is used" : "";
  }

  /// The stage that uses each element of `value` exactly once becomes its epilogue.
  std::optional<int> adopt_epilogue(Value value) {
    if (!reason_against_epilogue(value).empty()) return std::nullopt;
    const Use& how = uses_[value][0];
    Stage& stage = result_.stages[how.stage];
    const std::vector<Axis> axes = axes_over(value.shape(), "i");
    const auto index = invert(how.index, axes_over(stage.writes[0].value.shape(), "v"), axes);
    if (!index || scatters_tiles(value.node(), stage.writes[0], *index, axes)) return std::nullopt;
    stage.axes = axes;
    stage.writes[0].index = *index;
    return how.stage;
  }

  /// Whether a matmul would write each column of an output far from the next, as a convolution does
  /// with channels first, or a pooling after it would. A transposition of its own is several times
  /// faster.
  bool scatters_tiles(const Node& anchor, const Write& write, const Index& index,
                      const std::vector<Axis>& axes) const {
    const Storage& result = result_.storages[write.storage];
    if (is_for_cpu_ && result.role == Storage::Role::Output && pools_convolution(anchor))
      return true;
    const auto* contract = anchor.as<prim::Contract>();
    if (!is_for_cpu_ || !contract || !contract->packed() || result.role != Storage::Role::Output ||
        estimate(axes.back().extent) < kShortestTransposed ||
        estimate(result.type.shape.back()) < kShortestTransposed)
      return false;
    return !depends_on(index.back(), axes.back().variable);
  }

  /// The same for parts that are computed together, as a tile's are. The last tiles may be cropped.
  bool adopt_epilogue_of_parts(Value value, int axis) {
    const Values& pieces = value.node().operands;
    if (!reason_against_epilogue(value).empty() || pieces[0].dim(axis) != 1) return false;
    const Use how = uses_[value][0];
    Stage& stage = result_.stages[how.stage];
    const Write write = stage.writes[0];
    const std::vector<Axis> axes = axes_over(value.shape(), "i");
    const auto index = invert_cropped(how.index, axes_over(write.value.shape(), "v"), axes);
    if (!index) return false;
    stage.axes = axes_over(pieces[0].shape(), "i");
    stage.nodes.push_back(&value.node());
    stage.writes.clear();
    for (int piece = 0; piece < pieces.size(); ++piece) {
      stage.writes.push_back({write.value, substitute(*index, {{axes[axis].variable, piece}}),
                              write.storage, write.destination, piece});
      use(pieces[piece], {how.stage, variables_of(stage.axes), typical_size(pieces[0].shape())});
    }
    return true;
  }

  int start_own_stage(const Node& node) {
    Stage stage{.axes = axes_over(node.types[0].shape, "i")};
    const Index index = variables_of(stage.axes);
    for (const Value& result : node.results()) {
      if (uses_[result].empty() && !result_.storage_of.contains(result)) continue;
      const std::string_view reason = reason_against_epilogue(result);
      stage.writes.push_back(
          {result, index,
           store(result,
                 reason.empty() ? "what uses it doesn't take each element exactly once" : reason),
           index});
    }
    result_.stages.push_back(std::move(stage));
    return result_.stages.size() - 1;
  }

  void place_anchor(const Node& node) {
    const std::optional<int> epilogue = adopt_epilogue({&node, 0});
    const int id = epilogue ? *epilogue : start_own_stage(node);
    Stage& stage = result_.stages[id];
    stage.anchor = &node;
    stage.kind = &kind_of_(node);
    const int rank = stage.kind->reduced_rank(node);
    stage.nodes.push_back(&node);
    stage.reduction =
        axes_over(part(node.operands[0].shape(), node.operands[0].rank() - rank), "k");
    use_operands(id);
  }

  void use_operands(int id, int first = 0) {
    const Stage& stage = result_.stages[id];
    for (int operand = first; operand < stage.anchor->operands.size(); ++operand) {
      const Value x = stage.anchor->operands[operand];
      using enum AnchorKind::Access;
      const AnchorKind::Access access = stage.kind->access(stage, operand);
      const int64_t evaluations = typical_size(
          access == Copied ? x.shape() : extents_of(joined(stage.axes, stage.reduction)));
      use(x, {id, stage.kind->operand_index(stage, operand), evaluations,
              access == Addressed ? Use::Need::Address : Use::Need::Value, true});
    }
  }

  /// An anchor's schedule may compute a contraction that only it uses, a tile at a time.
  bool is_absorbed(Value value) {
    const Node& node = value.node();
    const std::vector<Use>& uses = uses_[value];
    if (result_.storage_of.contains(value) || uses.size() != 1) return false;
    const Use how = uses[0];
    Stage& stage = result_.stages[how.stage];
    if (!stage.kind || stage.absorbed || how.guarded || how.need != Use::Need::Value ||
        !stage.kind->absorbs(stage, node, how.index)) {
      return false;
    }
    stage.absorbed = &node;
    stage.absorbed_index = how.index;
    stage.nodes.push_back(&node);
    stage.reduction.push_back(axes_over({node.operands[0].dim(-1)}, "d")[0]);
    for (int operand = 0; const Value& x : node.operands) {
      use(x, {how.stage, absorbed_operand_index(stage, operand++), typical_size(x.shape()),
              Use::Need::Value, true});
    }
    return true;
  }

  int add_stage(const Node& anchor, Stage stage) {
    stage.anchor = &anchor;
    if (!stage.is_control()) stage.kind = &kind_of_(anchor);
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
    stage.writes = {{value, index, store(value, "scans and sorts have no epilogue"), index}};
    use_operands(add_stage(value.node(), std::move(stage)));
  }

  /// One stage computes the data in the result's memory, and the next updates it there.
  void place_scatter(Value value, const prim::Scatter& scatter) {
    const StorageId storage = store(value, "a scatter updates it in place");
    const Value updates = value.node().operands[1];
    Stage stage{.axes = axes_over(updates.shape(), "i")};
    const Index index = transformed(scatter.index, [&](const std::optional<Sym>& x) {
      return at_position(x.value_or(0), updates, variables_of(stage.axes));
    });
    stage.writes = {{value, index, storage, index}};
    const int id = add_stage(value.node(), std::move(stage));
    use_operands(id, 1);
    start_update(value.node().operands[0], storage, id);
  }

  /// Computes `data` in the storage that a stage will update. If that only copies, plan/aliases.hpp
  /// may do without it.
  void start_update(Value data, StorageId storage, int updating_stage) {
    use(data, start_stage(data, storage));
    const Value original = original_of(data);
    if (original.node().as<prim::Input>() || original.node().as<prim::Scatter>() ||
        updated_.contains(original))
      first_update_[original] = updating_stage;
  }

  void place_control(const Node& node) {
    for (const Value& result : node.control() ? node.results() : Values{})
      store(result, kNeededWhole);
    Stage stage;
    for (const Value& result : node.as<prim::Extern>() ? node.results() : Values{})
      stage.writes.push_back({result, {}, store(result, "a custom operator writes all of it"), {}});
    const int id = add_stage(node, std::move(stage));
    std::vector<int> in_place;
    for (const Value& result : node.results()) {
      const auto positions = updated_.find(result);
      if (positions == updated_.end()) continue;
      const StorageId storage = result_.storage_of.at(result);
      result_.stages[id].reads.push_back({storage, Index(result.rank()), false});
      result_.stages[id].writes.push_back({result, {}, storage, {}});
      start_update(node.operands[positions->second[0]], storage, id);
      in_place = joined(in_place, positions->second);
    }
    for (int position = 0; const Value& operand : node.operands) {
      if (!contains(in_place, position++))
        use(operand, {id, Index(operand.rank()), 1, Use::Need::Storage});
    }
  }

  const Graph& graph_;
  const KindOf& kind_of_;
  const UpdatedOperands& updated_;
  bool is_for_cpu_;
  std::vector<int> use_counts_;
  std::vector<int> free_steps_;
  std::unordered_map<Value, std::vector<Use>> uses_;
  /// The layouts that are dictated.
  std::unordered_map<Value, Axes> orders_;
  /// The first stage that updates a value. Until the end, later stages have lower numbers.
  std::unordered_map<Value, int> first_update_;
  Stages result_;
};

}  // namespace

Stages fuse(const Graph& graph, const KindOf& kind_of, const UpdatedOperands& updated,
            bool is_for_cpu) {
  return Fusion(graph, kind_of, updated, is_for_cpu).run();
}

}  // namespace ingot::plan
