// Finds the nodes that are needed only at *live* tokens, and what makes a token live.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"
#include "rewrite/attention/score_bounds.hpp"
#include "rewrite/padding/tokens.hpp"

namespace ingot::padding {

struct MaskedAttention {
  const Node* node;
  ScoreBounds bounds;
  /// Its results are needed only for the queries that are live.
  bool skips_queries;
};

/// All its values are computed from the inputs before any product, so they are at hand in time.
struct Demand {
  Tokens tokens;
  /// By node: along which axes it is needed only at live tokens, if it is.
  std::vector<std::optional<TokenAxes>> axes_of;
  /// The keys that these may see are live.
  std::vector<MaskedAttention> attentions;
  /// So are the tokens where one of these is true. They broadcast to [sequences, length].
  Values used;
  /// The floats from which the first of those nodes start, as [sequences, length, others...].
  Values entries;
};

/// It adds nodes to the graph. It gives nothing unless some product can skip tokens.
std::optional<Demand> find_demand(Graph& graph);

/// Where an operand has the token axes of a node. It has all of them, or none.
TokenAxes axes_in_operand(const Node& node, const TokenAxes& own, int operand);

}  // namespace ingot::padding
