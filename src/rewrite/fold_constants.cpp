// It first decides from the sizes alone what to fold. It then computes only the results that the
// rest of the graph reads, and frees each intermediate one after its last use, so that a weight
// that is widened, joined and packed is held just once.
#include <map>
#include <set>

#include "base/mapped_pages.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/eval/interpreter.hpp"
#include "graph/fold_budget.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// Any result up to this many elements is folded.
constexpr int64_t kSmall = int64_t{1} << 14;
/// A packed operand is padded to whole panels, so it may outgrow its source.
constexpr int64_t kPackingGrowth = 16;
/// The interpreter does about this many multiplications in a tenth of a second.
constexpr double kMaxProducts = 1e8;

int64_t elements(const Shape& shape) { return *product(shape).constant(); }

/// The casts to int64 that only give a gather or a scatter its positions as the model runs. Their
/// operands take less room, and are widened as they are read.
std::set<const Node*> widened_positions(const Graph& graph, const std::vector<int>& uses) {
  std::set<const Node*> casts;
  for (const Node& node : graph.nodes()) {
    if (node.is_constant || !(node.as<prim::Gather>() || node.as<prim::Scatter>())) continue;
    for (const Value& x : part(node.operands, node.as<prim::Gather>() ? 1 : 2)) {
      const auto* map = x.node().as<prim::Map>();
      if (map && uses[x.node().id] == 1 && map->function.steps.size() == 1 &&
          map->function.steps[0].op == ScalarOp::Cast && is_integer(x.node().operands[0].dtype()))
        casts.insert(&x.node());
    }
  }
  return casts;
}

/// The folding of one graph, without its bodies.
class Folding {
 public:
  Folding(const Graph& graph, FoldBudget& budget) : states_(graph.nodes().size()) {
    const std::vector<int> uses = count_uses(graph);
    const std::set<const Node*> kept = widened_positions(graph, uses);
    for (const Node& node : graph.nodes()) {
      if (uses[node.id] == 0 || kept.contains(&node)) continue;
      if (const auto* own = node.as<prim::Constant>()) budget.earn(*own);
      state(node).is_folded = node.is_constant && is_worth_folding(node) && budget.spend(node);
    }
    for (const NamedValue& output : graph.outputs()) state(output.value.node()).stays = true;
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      State& own = state(*node);
      own.stays |= uses[node->id] > 0 && !node->is_constant;
      for (const Value& x : node->operands) {
        state(x.node()).stays |= own.stays && !own.is_folded;
        state(x.node()).readers += own.readers > 0 || becomes_constant(*node);
      }
    }
  }

  bool becomes_constant(const Node& node) { return state(node).is_folded && state(node).stays; }

  const Tensors& compute(const Node& node) {
    visit_ancestors(
        {&node, 0}, [&](Value x) { return state(x.node()).results.empty(); },
        [&](Value x) { step(x.node()); });
    return state(node).results;
  }

 private:
  struct State {
    bool is_folded = false;
    /// The new graph reads it.
    bool stays = false;
    /// The uses of it that folding has yet to compute.
    int readers = 0;
    Tensors results;
  };

  State& state(const Node& node) { return states_[node.id]; }

  /// The constant or folded value that `x` is a view of, if any.
  std::optional<Value> source(Value x) {
    while (x.node().as<prim::View>() && !state(x.node()).is_folded) x = x.node().operands[0];
    const bool is_known = x.node().as<prim::Constant>() || state(x.node()).is_folded;
    return is_known ? std::optional(x) : std::nullopt;
  }

  bool is_worth_folding(const Node& node) {
    const auto* view = node.as<prim::View>();
    if (node.as<prim::Constant>() || (view && !view->stored)) return false;
    const DType type = node.types[0].dtype;
    int64_t budget = kSmall;
    for (const Value& x : node.operands) {
      if (!source(x)) return false;
      // Quantised weights stay small: bytes earn room only for what an integer product takes.
      if (size_of(x.dtype()) == 1 && size_of(type) > 1 && type != DType::I16) continue;
      budget += elements(source(x)->shape()) * (view ? kPackingGrowth : 1);
    }
    for (Value x : joined(node.operands, node.results())) {
      if (elements(x.shape()) > budget) return false;
    }
    if (const auto* contract = node.as<prim::Contract>()) {
      const Value lhs = node.operands[0];
      const Shape depth = part(lhs.shape(), lhs.rank() - contract->reduce_rank);
      return static_cast<double>(elements(node.types[0].shape)) * elements(depth) <= kMaxProducts;
    }
    return !node.as<prim::Call>();
  }

  void step(const Node& node) {
    if (const auto* own = node.as<prim::Constant>()) {
      state(node).results = {own->tensor};
      return;
    }
    const Tensors operands =
        transformed(node.operands, [&](Value x) { return state(x.node()).results[x.result()]; });
    state(node).results = interpret(node, operands);
    for (const Tensor& operand : operands) release_pages(operand.bytes());
    for (const Value& x : node.operands) {
      if (--state(x.node()).readers == 0 && !becomes_constant(x.node()))
        state(x.node()).results.clear();
    }
  }

  std::vector<State> states_;
};

}  // namespace

std::unique_ptr<Graph> fold_constants(const Graph& graph) {
  // Each node alone stays small, but a chain of them could double again and again.
  FoldBudget budget;
  std::map<const Graph*, Folding> foldings;
  const auto folded =
      rebuild(graph, [&](Graph& target, const Node& node, const Values&) -> std::optional<Values> {
        Folding& folding = foldings.try_emplace(node.graph, *node.graph, budget).first->second;
        if (!folding.becomes_constant(node)) return std::nullopt;
        return transformed(folding.compute(node),
                           [&](const Tensor& result) { return constant(target, result); });
      });
  // This drops the nodes that were folded away, and with them the constants that they read.
  return rebuild(*folded, [](Graph&, const Node&, const Values&) { return std::nullopt; });
}

}  // namespace ingot
