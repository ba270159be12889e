// Winograd's inner product of 1968 trades a multiplication for additions:
//
//   l0 * r0 + l1 * r1  =  (l0 + r1) * (l1 + r0)  -  l0 * l1  -  r0 * r1
//
// The last two terms belong to one row and to one column, so they are summed only once. With a
// plain term beside each pair, a core's adders have as much to do as its multipliers, and three
// terms take the time of two.
//
// Each row of activations is first scaled to the magnitude of the balanced weights. No row meets
// another, so a result doesn't depend on the rest of its batch.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/fallback.hpp"
#include "rewrite/paired/balanced_weights.hpp"
#include "rewrite/paired/integer_pairs.hpp"
#include "rewrite/paired/thirds.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/weights/known_weights.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

/// A row whose mean square is beyond this, or its reciprocal, is multiplied in the plain way.
constexpr double kLargestMeanSquare = 0x1p80;
/// So is one with fewer elements than this of its own size, such as a one-hot row. Smaller ones
/// count in part. Its few terms may all be far below the rounding error of the other weights.
constexpr double kFewestLargeElements = 6;

/// Scaling a row takes about as long as pairing saves in so many of its columns, if the row is in
/// the cache, and if it is not. These and the next three were measured on a Zen 5.
constexpr int64_t kFewestColumns = 96;
constexpr int64_t kFewestColumnsOutsideCache = 256;
/// The same for correcting a result.
constexpr int64_t kFewestTerms = 128;
constexpr int64_t kFewestRowsToPair = 12;
/// If the rows may be few, the product must still outlast the kernels that it adds.
constexpr int64_t kFewestWeightsForFewRows = 1 << 17;
/// Scaling copies each window of a convolution. Past this, that may take only a few times the
/// image.
constexpr int64_t kMostCopiedElements = 1 << 20;
constexpr int64_t kMostCopiesOfImage = 2;
constexpr int64_t kMostPairedParts = 8;

bool pays_to_pair(Value lhs, Value rhs, int reduce_rank, const PairedPanels& panels) {
  const Sym rows = product(part(lhs.shape(), 0, lhs.rank() - reduce_rank));
  const int64_t terms = product(part(rhs.shape(), 0, reduce_rank)).constant_term();
  const int64_t columns = product(part(rhs.shape(), reduce_rank)).constant_term();
  const Sym copied = rows * terms;
  const bool is_in_cache = estimate(copied) * size_of(DType::F32) <= 2 * panels.cache_bytes;
  return terms >= kFewestTerms && provably_le(kFewestTerms / 4, lhs.dim(-1)) &&
         columns >= (is_in_cache ? kFewestColumns : kFewestColumnsOutsideCache) &&
         estimate(rows) >= kFewestRowsToPair &&
         (!may_have_few_rows(rows) || terms * columns >= kFewestWeightsForFewRows) &&
         (provably_le(copied, kMostCopiedElements) ||
          estimate(copied) <= kMostCopiesOfImage * estimate(product(behind_views(lhs).shape())));
}

/// The exponent of the power of two that is nearest to the root of a mean square.
Expr exponent_of_root(Expr mean_square) {
  return ((bitcast(mean_square, DType::I32) >> 23 & 0xff) - 126) >> 1;
}

Expr power_of_two(Expr exponent) { return bitcast((exponent + 127) << 23, DType::F32); }

/// They take one pass over their elements.
Values both_sums(Value x, Value y, const Axes& axes) {
  return reduce({x, y}, axes, {{DType::F32, 0}, {DType::F32, 0}},
                [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0], a[1] + b[1]}; });
}

/// The left operand, in the units of the balanced weights.
struct ScaledRows {
  /// [rows..., triple, 3]
  Value triples;
  /// These are [rows...]. A row of zeros has a factor of 0.
  Value factors;
  Value pair_products;
  /// It is sparse, or its squares overflow or vanish. An infinity, which the formula would turn
  /// into NaN, does so.
  Value is_extreme;
};

ScaledRows scale_rows(Value lhs, Value row_factors, int64_t triples) {
  const int rank = lhs.rank() - row_factors.rank();
  const Value weighed = lhs * row_factors;
  const Values sizes = both_sums(map(weighed, [](Expr x) { return x * x; }), abs(weighed),
                                 sequence(rank, lhs.rank()));
  const Value mean_square = sizes[0] * (1.0 / product(row_factors.shape()).constant_term());
  const Value is_zero = equal(sizes[1], 0);
  const Value scale = map(mean_square, [](Expr x) { return power_of_two(-exponent_of_root(x)); });

  const Value scaled = map({lhs, row_factors, with_trailing_axes(scale, lhs.rank())},
                           [](const Exprs& e) { return e[0] * e[1] * e[2]; });
  const Value thirds =
      in_thirds(scaled, rank, triples / product(part(lhs.shape(), rank, lhs.rank() - 1)));
  const Value large =
      map({third_of(thirds, 0), third_of(thirds, 1), third_of(thirds, 2)},
          [](const Exprs& e) { return minimum(abs(e[0]) + abs(e[1]) + abs(e[2]), 1); });
  const Values sums = both_sums(pairs_of(thirds, DType::F32), large, {rank, rank + 1});
  return {move_axis(thirds, rank, -1),
          map({mean_square, is_zero},
              [](const Exprs& e) { return where(e[1], 0, power_of_two(exponent_of_root(e[0]))); }),
          sums[0],
          greater(mean_square, kLargestMeanSquare) |

              ((less(mean_square, 1 / kLargestMeanSquare) | less(sums[1], kFewestLargeElements)) &
               ~is_zero)};
}

class Pairer {
 public:
  explicit Pairer(const PairedPanels& panels) : panels_(panels) {}

  std::optional<Values> operator()(Graph&, const Node& node, const Values& in) {
    const auto* contract = node.as<prim::Contract>();
    if (contract && contract->has_headroom && contract->reduce_rank == 1 &&
        pays_to_pair(in[0], in[1], 1, panels_))
      return Values{paired_integer_product(in[0], in[1], panels_.width)};
    if (!contract || contract->form.index() != 0 || in[0].node().is_fixed ||
        !are_plain_weights(in[1]) || product(part(in[0].shape(), 0, contract->batch_rank)) != 1 ||
        is_replacement(node))
      return std::nullopt;
    const Axes batch = sequence(0, contract->batch_rank);
    const Value lhs = squeeze(in[0], batch);
    const Value rhs = squeeze(in[1], batch);
    if (contract->reduce_rank == 0 || !pays_to_pair(lhs, rhs, contract->reduce_rank, panels_))
      return std::nullopt;

    const Shape depth = part(rhs.shape(), 0, contract->reduce_rank);
    const Sym columns = product(part(rhs.shape(), depth.size()));
    const Value matrix = reshape(rhs, {product(depth) / depth.back(), depth.back(), columns});
    if (!balanced_.contains(matrix))
      balanced_[matrix] = balance(read_weights(matrix), panels_.width);
    const std::optional<BalancedWeights>& weights = balanced_[matrix];
    if (!weights) return std::nullopt;
    return Values{reshape(multiply(lhs, depth, *weights), node.types[0].shape)};
  }

 private:
  Value multiply(Value lhs, const Shape& depth, const BalancedWeights& weights) const {
    Graph& graph = lhs.graph();
    const Value panels = constant(graph, weights.panels);
    const int width = panels.dim(-1).constant_term();
    const int64_t triples = panels.dim(1).constant_term();
    const ScaledRows rows =
        scale_rows(lhs, reshape(constant(graph, weights.row_factors), depth), triples);
    const Value rhs =
        view(panels, {triples, 3, weights.column_factors.size()},
             [&](const Index& i) { return Index{i[2] / width, i[0], i[1], i[2] % width}; });
    const auto sum_over = [&](int64_t first, int64_t count, bool is_paired) {
      const prim::Contract packed{.batch_rank = 0,
                                  .reduce_rank = 2,
                                  .form = prim::Contract::Packed{width},
                                  .is_paired = is_paired};
      return Value(
          &graph.add(packed, {slice(rows.triples, -2, first, count), slice(rhs, 0, first, count)}),
          0);
    };

    // This comes first, so that the paired kernel can end with the choice between the two.
    const Value plain = sum_over(0, triples, false);
    const int64_t parts =
        std::clamp<int64_t>(3 * triples / panels_.terms_in_part, 1, kMostPairedParts);
    Value sums;
    for (int64_t i = 0; i < parts; ++i) {
      const int64_t first = triples * i / parts;
      const Value own = sum_over(first, triples * (i + 1) / parts - first, true);
      sums = sums ? sums + own : own;
    }
    const Value corrected =
        sums - unsqueeze(rows.pair_products, {-1}) - constant(graph, weights.pair_products);
    // A row's factor may be tiny, so it comes last.
    return with_fallback(corrected, rows.is_extreme, plain) *
           constant(graph, weights.column_factors) * unsqueeze(rows.factors, {-1});
  }

  const PairedPanels& panels_;
  /// Layers may share their weights.
  std::unordered_map<Value, std::optional<BalancedWeights>> balanced_;
};

}  // namespace

std::unique_ptr<Graph> pair_products(const Graph& graph, const PairedPanels& panels) {
  return rebuild(graph, Pairer(panels));
}

}  // namespace ingot
