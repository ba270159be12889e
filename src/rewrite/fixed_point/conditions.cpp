#include "rewrite/fixed_point/conditions.hpp"

#include <unordered_map>

#include "graph/call_function.hpp"
#include "rewrite/fixed_point/constants.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot::fixed_point {
namespace {

constexpr size_t kMostConditions = 16;

bool is_condition(Value x) { return x.dtype() == DType::Bool && x.node().as<prim::Map>(); }

std::optional<ScalarOp> only_operation(const Node& node) {
  const ScalarFunction& function = node.as<prim::Map>()->function;
  const bool is_plain = function.steps.size() == 1 && !function.steps[0].operands.empty();
  return is_plain ? std::optional(function.steps[0].op) : std::nullopt;
}

Values arguments_of(const Node& node) {
  return picked(node.operands, node.as<prim::Map>()->function.steps[0].operands);
}

/// The conditions under a map, each after those that it uses, and the values that all these read.
struct Conditions {
  explicit Conditions(const Node& node) {
    for (const Value& x : node.operands) add(x);
  }

  void add(Value x, size_t depth = 0) {
    if (contains(maps, x) || contains(leaves, x)) return;
    if (!is_condition(x) || maps.size() + depth >= kMostConditions) return leaves.push_back(x);
    for (const Value& operand : x.node().operands) add(operand, depth + 1);
    maps.push_back(x);
  }

  Values maps;
  Values leaves;
};

/// Whether `condition` holds where `x` lies on one `side` of `limit`, if that alone decides it.
std::optional<bool> holds(const Conditions& all, Value condition, Value x, double limit, int side) {
  using enum ScalarOp;
  std::unordered_map<Value, int> known;
  for (const Value& leaf : all.leaves) {
    if (leaf != x && uniform_number(leaf) != limit) return std::nullopt;
    known[leaf] = leaf == x ? side : 0;
  }
  for (const Value& y : all.maps) {
    const std::optional<ScalarOp> op = only_operation(y.node());
    if (!op || !contains(std::array{Less, LessEqual, Equal, NotEqual, And, Or, Not}, *op))
      return std::nullopt;
    const Values in = arguments_of(y.node());
    const int a = known.at(in.front());
    const int b = known.at(in.back());
    known[y] = op == Less        ? a < b
               : op == LessEqual ? a <= b
               : op == Equal     ? a == b
               : op == NotEqual  ? a != b
               : op == And       ? a && b
               : op == Or        ? a || b
                                 : !a;
  }
  return known.at(condition) != 0;
}

std::optional<Value> as_extreme(const Node& node, const Conditions& conditions) {
  if (only_operation(node) != ScalarOp::Select) return std::nullopt;
  const Values in = arguments_of(node);
  for (const bool is_first : {true, false}) {
    const Value x = in[is_first ? 1 : 2];
    const Value other = in[is_first ? 2 : 1];
    const std::optional<double> limit = uniform_number(other);
    if (!limit || std::isnan(*limit)) continue;
    const std::optional<bool> above = holds(conditions, in[0], x, *limit, 1);
    if (above && above != holds(conditions, in[0], x, *limit, -1))
      return above == is_first ? maximum(x, other) : minimum(x, other);
  }
  return std::nullopt;
}

Value as_one_map(const Node& node, const Conditions& conditions) {
  return map(conditions.leaves, [&](const Exprs& leaves) {
    std::unordered_map<Value, Expr> known;
    for (size_t i = 0; const Value& x : conditions.leaves) known.emplace(x, leaves[i++]);
    const auto repeat = [&](const Node& part) {
      return call_function(part.as<prim::Map>()->function,
                           transformed(part.operands, [&](Value x) { return known.at(x); }))[0];
    };
    for (const Value& x : conditions.maps) known.emplace(x, repeat(x.node()));
    return repeat(node);
  });
}

}  // namespace

std::unique_ptr<Graph> absorb_conditions(const Graph& graph) {
  return rebuild(graph,
                 [](Graph& target, const Node& old, const Values& in) -> std::optional<Values> {
                   if (!old.as<prim::Map>() || old.types[0].dtype != DType::F32 ||
                       old.is_constant || std::ranges::none_of(in, is_condition))
                     return std::nullopt;
                   const Node& node = target.add(old.primitive, in);
                   const Conditions conditions(node);
                   const std::optional<Value> extreme = as_extreme(node, conditions);
                   return Values{extreme ? *extreme : as_one_map(node, conditions)};
                 });
}

}  // namespace ingot::fixed_point
