#include "ops/fallback.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

Value with_fallback(Value usual, Value condition, Value replacement) {
  invariant(usual.type() == replacement.type() &&
                condition.shape() == part(usual.shape(), 0, condition.rank()),
            "a fallback replaces whole slices");
  return composite(composites::Fallback(), {usual, condition, replacement}, [&](const Values& in) {
    const Value everywhere =
        unsqueeze(in[kFallbackCondition], sequence(condition.rank(), usual.rank()));
    return Values{where(everywhere, in[kReplacement], in[kUsual])};
  })[0];
}

bool is_replacement(const Node& node) {
  return std::ranges::any_of(node.graph->nodes(), [&](const Node& user) {
    return user.as<composites::Fallback>() && &user.operands[kReplacement].node() == &node;
  });
}

}  // namespace ingot
