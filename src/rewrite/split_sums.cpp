// A long sum is cut into parts, so that what one part reads stays in the cache while all the
// results take their share of it. Where results are few, the parts also give threads their work.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/fallback.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/swap.hpp"

namespace ingot {
namespace {

/// With fewer, the time goes into fetching the weights, in whatever order.
constexpr int64_t kFewestRows = 64;
/// Each part of a chain has a kernel of its own.
constexpr int64_t kMostParts = 8;
/// Parts that share a kernel are added in a pass of their own, which fewer wouldn't repay.
constexpr int64_t kFewestBatchedParts = 4;
/// A reduction uses each element once, so its parts are shorter than a matmul's, by this factor.
constexpr int64_t kShorterWithoutReuse = 3;
/// Up to so many parts' length, a row stays in the cache for the other steps of a norm or a
/// softmax.
constexpr int64_t kMostPartsInRow = 128;

Shape last_axes(Value x, int count) { return part(x.shape(), x.rank() - count); }

/// Each part is added to those before in its epilogue. That costs one more pass over the result,
/// and lets the rows of the left operand and a panel of the right stay in the cache together.
std::optional<Values> chain_parts(const prim::Contract& product_of, const Values& in,
                                  int64_t terms_in_part) {
  const int batch_rank = product_of.batch_rank;
  const int64_t terms = in[0].dim(-1).constant_term();
  const int64_t parts = std::min(terms / terms_in_part, kMostParts);
  if (parts < 2) return std::nullopt;
  Value sum;
  for (int64_t i = 0; i < parts; ++i) {
    const int64_t first = terms * i / parts;
    const int64_t count = terms * (i + 1) / parts - first;
    const Value y = contract(slice(in[0], -1, first, count), slice(in[1], batch_rank, first, count),
                             batch_rank, 1);
    sum = sum ? sum + y : y;
  }
  return Values{sum};
}

/// A sum's axes, as those that count its parts and those of one part.
struct Cut {
  Shape parts;
  Shape terms;

  Cut(Shape axes, int64_t most_terms) : parts(std::move(axes)) {
    const int64_t fewest_terms = most_terms / 8;
    while (!parts.empty()) {
      const int64_t so_far = std::max<int64_t>(estimate(product(terms)), 1);
      const int64_t room = most_terms / so_far;
      if (room == 0) return;
      if (estimate(parts.back()) > room) {
        int64_t factor = parts.back().is_constant() ? room : 1;
        while (parts.back() % factor != 0) --factor;
        if (so_far * factor >= fewest_terms) {
          parts.back() = parts.back() / factor;
          terms.insert(terms.begin(), factor);
          return;
        }
      }
      terms.insert(terms.begin(), parts.back());
      parts.pop_back();
    }
  }

  /// Cuts the `count` axes of `x` from `first` on, and moves those of the parts up to `place`.
  Value apply(Value x, int first, int count, int place) const {
    const Value cut =
        reshape(x, joined(part(x.shape(), 0, first), parts, terms, part(x.shape(), first + count)));
    return swap_axes(cut, place, first, first + parts.size());
  }
};

/// The parts become a batch, as suits the gradient of a convolution's weights.
std::optional<Values> batch_parts(const prim::Contract& product_of, const Values& in,
                                  int64_t terms_in_part) {
  const int batch_rank = product_of.batch_rank;
  const int rank = product_of.reduce_rank;
  const int64_t rows = estimate(product(part(in[0].shape(), batch_rank, in[0].rank() - rank)));
  const int64_t columns = estimate(product(part(in[1].shape(), batch_rank + rank)));
  const Cut cut(last_axes(in[0], rank),
                columns == 1 ? terms_in_part / kShorterWithoutReuse : terms_in_part * 3 / 2);
  // The partial results should take no more room than the operands.
  if (estimate(product(cut.parts)) < kFewestBatchedParts ||
      std::min(rows, columns) > estimate(product(cut.terms)))
    return std::nullopt;
  const Value partial = contract(cut.apply(in[0], in[0].rank() - rank, rank, 0),
                                 cut.apply(in[1], batch_rank, rank, 0),
                                 cut.parts.size() + batch_rank, cut.terms.size());
  return Values{sum(partial, sequence(0, cut.parts.size()))};
}

/// Whether the reduced axes are not the last ones of their tensor, as those of a batch norm aren't.
bool reduces_outer_axes(Value x, int rank) {
  const auto* view = x.node().as<prim::View>();
  if (!view) return false;
  const Index variables = index_variables(x.shape());
  const auto moves_with = [](const Index& some) {
    return [=](const Sym& position) { return position.atom() && contains(some, position); };
  };
  const auto reduced =
      std::ranges::find_if(view->index, moves_with(part(variables, x.rank() - rank)));
  return std::any_of(reduced, view->index.end(), moves_with(part(variables, 0, x.rank() - rank)));
}

Values reduce_in_parts(const prim::Reduce& fold, const Values& in, const Cut& cut) {
  const int kept = in[0].rank() - fold.rank;
  const auto over_last = [&](const Shape& axes, const Values& operands) {
    prim::Reduce same = fold;
    same.rank = axes.size();
    return in[0].graph().add(std::move(same), operands).results();
  };
  const auto cut_up = [&](Value x) { return cut.apply(x, kept, fold.rank, kept); };
  return over_last(cut.parts, over_last(cut.terms, transformed(in, cut_up)));
}

std::optional<Values> reduce_for_cache(const prim::Reduce& fold, const Values& in,
                                       int64_t terms_in_part) {
  const Cut cut(last_axes(in[0], fold.rank), terms_in_part / kShorterWithoutReuse);
  const int kept = in[0].rank() - fold.rank;
  const int64_t parts = estimate(product(cut.parts));
  const bool has_few_results = estimate(product(part(in[0].shape(), 0, kept))) < kFewestRows;
  if (parts < kFewestBatchedParts ||
      !(reduces_outer_axes(in[0], fold.rank) || (has_few_results && parts > kMostPartsInRow)))
    return std::nullopt;
  return reduce_in_parts(fold, in, cut);
}

std::optional<Values> reduce_for_blocks(const prim::Reduce& fold, const Values& in, int blocks) {
  // One block takes a row of up to so many through all the steps of a norm or a softmax.
  constexpr int64_t kLongestRowOfBlock = 1 << 15;
  constexpr int64_t kTermsOfBlock = 1 << 12;
  // Across memory, a thread takes each part.
  constexpr int64_t kTermsOfThread = 128;
  const Shape reduced = last_axes(in[0], fold.rank);
  const int64_t terms = estimate(product(reduced));
  const int64_t results = estimate(product(part(in[0].shape(), 0, in[0].rank() - fold.rank)));
  const bool is_across = reduces_outer_axes(in[0], fold.rank);
  const Cut cut(reduced, is_across ? kTermsOfThread : kTermsOfBlock);
  const bool is_worth_it = is_across ? results < kTermsOfThread * blocks
                                     : results < blocks && terms > kLongestRowOfBlock;
  if (!is_worth_it || estimate(product(cut.parts)) < kFewestBatchedParts) return std::nullopt;
  return reduce_in_parts(fold, in, cut);
}

}  // namespace

bool has_long_sum(const Node& node, int64_t terms_in_part) {
  const auto* fold = node.as<prim::Reduce>();
  const auto* product_of = node.as<prim::Contract>();
  if ((!fold && !product_of) || node.is_fixed) return false;
  const int rank = fold ? fold->rank : product_of->reduce_rank;
  return estimate(product(last_axes(node.operands[0], rank))) > terms_in_part;
}

std::unique_ptr<Graph> split_rows(const Graph& graph, int enough_blocks) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* fold = node.as<prim::Reduce>();
    return fold && !node.is_fixed ? reduce_for_blocks(*fold, in, enough_blocks) : std::nullopt;
  });
}

std::unique_ptr<Graph> split_sums(const Graph& graph, int64_t terms_in_part) {
  const auto split = [&](const Node& node, const Values& in) -> std::optional<Values> {
    if (const auto* fold = node.as<prim::Reduce>())
      return reduce_for_cache(*fold, in, terms_in_part);
    const prim::Contract& product_of = *node.as<prim::Contract>();
    if (in[0].dtype() != DType::F32 || product_of.is_absorbed() || in[0].node().is_fixed)
      return std::nullopt;
    const bool has_weights = in[1].node().is_fixed;
    if (product_of.reduce_rank > 1)
      return has_weights ? std::nullopt : batch_parts(product_of, in, terms_in_part);
    if (!has_weights && estimate(in[1].dim(-1)) < kFewestRows) return std::nullopt;
    if (estimate(product(part(in[0].shape(), product_of.batch_rank, in[0].rank() - 1))) <
        kFewestRows)
      return std::nullopt;
    return chain_parts(product_of, in, terms_in_part);
  };
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (!has_long_sum(node, terms_in_part)) return std::nullopt;
    const std::optional<Values> parts = split(node, in);
    return parts && !is_replacement(node) ? parts : std::nullopt;
  });
}

std::unique_ptr<Graph> split_sums_of_weights(const Graph& graph, int64_t terms_in_part) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* product_of = node.as<prim::Contract>();
    if (!product_of || product_of->reduce_rank != 1 || product_of->is_absorbed() ||
        in[0].dtype() != DType::F32 || in[0].node().is_fixed || !in[1].node().is_fixed ||
        is_replacement(node))
      return std::nullopt;
    return chain_parts(*product_of, in, terms_in_part);
  });
}

}  // namespace ingot
