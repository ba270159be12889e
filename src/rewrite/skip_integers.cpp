// Between two quantised operators that both compute in floats, the integer never has to exist.
#include <map>

#include "base/vectors.hpp"
#include "graph/ops.hpp"

#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

bool calls(const Node& node, std::string_view name) {
  const auto* call = node.as<prim::Call>();
  return call && call->name == name;
}

bool is_plain_quantize(const Node& node) {
  const DType type = node.types[0].dtype;
  return calls(node, "quantize") && (type == DType::U8 || type == DType::I8) &&
         node.as<prim::Call>()->attributes.at("precision")[0] == static_cast<int>(DType::F32) &&
         node.operands[1].dtype() == DType::F32 && product(node.operands[1].shape()) == 1 &&
         product(node.operands[2].shape()) == 1;
}

}  // namespace

std::unique_ptr<Graph> skip_integers(const Graph& graph) {
  std::map<const Graph*, std::vector<int>> uses;
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (!calls(node, "dequantize") || node.types[0].dtype != DType::F32) return std::nullopt;
    const Node& quantize = in[0].node();
    if (!uses.contains(node.graph)) uses[node.graph] = count_uses(*node.graph);
    if (!is_plain_quantize(quantize) || quantize.is_constant ||
        uses[node.graph][node.operands[0].node().id] != 1 ||
        part(in, 1) != part(quantize.operands, 1)) {
      return std::nullopt;
    }
    const DType type = in[0].dtype();
    const Values operands{cast(quantize.operands[0], DType::F32), reshape(in[1], {}),
                          cast(reshape(in[2], {}), DType::F32)};
    return Values{map(operands, [&](const Exprs& e) {
      const Expr low = Scalar::lowest(type).to_double() - e[2];
      const Expr high = Scalar::highest(type).to_double() - e[2];
      // A NaN is stored as 0. Adding 0 turns -0 into the 0 that an integer would give.
      Expr steps = round(e[0] / e[1]);
      if (type == DType::I8) steps = where(is_nan(steps), -e[2], steps);
      steps = where(greater(steps, low), steps, low);
      return (where(less(steps, high), steps, high) + 0) * e[1];
    })};
  });
}

}  // namespace ingot
