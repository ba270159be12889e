#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

std::optional<Values> inline_call(Graph& target, const Node& node, const Values& operands) {
  const auto* call = node.as<prim::Call>();
  if (!call || call->meaning->lowering == Composite::Lowering::Whole) return std::nullopt;
  return splice(*call->body, target, operands, inline_call);
}

}  // namespace

std::unique_ptr<Graph> inline_composites(const Graph& graph) { return rebuild(graph, inline_call); }

}  // namespace ingot
