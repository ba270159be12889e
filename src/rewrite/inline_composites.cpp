#include "ops/fallback.hpp"
#include "ops/grouped_product.hpp"
#include "ops/softmax_product.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

std::optional<Values> inline_call(Graph& target, const Node& node, const Values& operands) {
  const auto* call = node.as<prim::Call>();
  if (!call || is_softmax_product(node) || is_grouped_product(node) || is_fallback(node))
    return std::nullopt;
  return splice(*call->body, target, operands, inline_call);
}

}  // namespace

std::unique_ptr<Graph> inline_composites(const Graph& graph) { return rebuild(graph, inline_call); }

}  // namespace ingot
