// Finds each query's range of keys, however the model spells its mask.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/attention/softmax_product.hpp"
#include "rewrite/attention/score_bounds.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

std::optional<Values> bound(Graph&, const Node& node, const Values& in) {
  const auto* attention = node.as<composites::SoftmaxProduct>();
  if (!attention || in.size() > kFirstKey) return std::nullopt;
  const Value scores = in[kScores];
  const std::optional<ScoreBounds> bounds = bound_scores(scores);
  // Masks that are as many as the scores would cost more to search than they could save.
  if (!bounds || (bounds->one.shape() == scores.shape() && !bounds->one.node().is_constant))
    return std::nullopt;
  const KeyRange keys = bounds->visible_keys();
  const Shape queries = part(scores.shape(), 0, scores.rank() - 1);
  return Values{
      softmax_product(scores, in[kWeighedValues], attention->zeros,
                      {broadcast_to(keys.first, queries), broadcast_to(keys.end, queries)})};
}

}  // namespace

std::unique_ptr<Graph> bound_keys(const Graph& graph) { return rebuild(graph, bound); }

}  // namespace ingot
