#include "graph/composite.hpp"

#include "base/vectors.hpp"
#include "graph/binders.hpp"

namespace ingot {

Values composite(std::shared_ptr<const Composite> meaning, const Values& operands,
                 const Decompose& decompose) {
  Graph& graph = operands[0].graph();
  const auto body = std::make_shared<Graph>(&graph);
  const Values inputs =
      transformed(operands, [&](Value x) { return body->add_input("", x.type()); });
  for (const Value& result : decompose(inputs)) body->add_output("", result);
  invariant(
      std::ranges::all_of(body->nodes(), [](const Node& x) { return dims_bound_by(x).empty(); }),
      "a composite binds no dimension");
  for (const Requirement& requirement : body->requirements()) graph.add_requirement(requirement);
  return graph.add(prim::Call{std::move(meaning), body}, operands).results();
}

}  // namespace ingot
