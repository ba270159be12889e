// Each part is added to those before in its epilogue. That costs one more pass over the result, and
// lets the rows of the left operand and a panel of the right stay in the cache together.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// With fewer, the time goes into fetching the weights, in whatever order.
constexpr int64_t kFewestRows = 64;
/// Each has a kernel of its own.
constexpr int64_t kMostParts = 8;

}  // namespace

std::unique_ptr<Graph> split_sums(const Graph& graph, int64_t terms_in_part) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* product_of = node.as<prim::Contract>();
    if (!product_of || product_of->reduce_rank != 1 || in[0].dtype() != DType::F32 ||
        product_of->is_absorbed() || in[0].node().is_fixed ||
        (!in[1].node().is_fixed && estimate(in[1].dim(-1)) < kFewestRows)) {
      return std::nullopt;
    }
    const int batch_rank = product_of->batch_rank;
    const int64_t terms = in[0].dim(-1).constant_term();
    const int64_t parts = std::min(terms / terms_in_part, kMostParts);
    if (parts < 2 ||
        estimate(product(part(in[0].shape(), batch_rank, in[0].rank() - 1))) < kFewestRows)
      return std::nullopt;
    Value sum;
    for (int64_t i = 0; i < parts; ++i) {
      const int64_t first = terms * i / parts;
      const int64_t count = terms * (i + 1) / parts - first;
      const Value y = contract(slice(in[0], -1, first, count),
                               slice(in[1], batch_rank, first, count), batch_rank, 1);
      sum = sum ? sum + y : y;
    }
    return Values{sum};
  });
}

}  // namespace ingot
