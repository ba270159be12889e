// A kernel fills a tile fastest with chunks of 16 bytes that lie along the depth, or for 16-bit
// elements along either side. Most temporaries can be stored like that at no cost, and weights at
// compile time.
#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/tf32.hpp"
#include "rewrite/attention/absorbed.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/panels.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

constexpr int kChunkBytes = 16;
/// A smaller product is done before a copy of its operand would have started.
constexpr int64_t kFewestProductsToCopy = 1 << 22;
/// No copy has more than so many times the elements of the tensor that it views.
constexpr int64_t kMostGrowth = 8;

int chunk_of(Value x) { return kChunkBytes / size_of(x.dtype()); }

/// A view that a copy to a tile can follow.
const prim::View* followed_view(Value x) {
  const auto* outer = x.node().as<prim::View>();
  return outer && !outer->stored && (!outer->fill || outer->fill->bits() == 0) ? outer : nullptr;
}

Value tiled_source_of(Value x) {
  return followed_view(x) ? tiled_source_of(x.node().operands[0]) : x;
}

int64_t growth_of(Value x) {
  return estimate(product(x.shape())) /
         std::max<int64_t>(estimate(product(tiled_source_of(x).shape())), 1);
}

Value seen_through(const prim::View& outer, Value source, const Shape& shape) {
  return view(
      source, shape,
      [&](const Index& i) {
        return substitute(outer.index, bind_all(index_variables(outer.shape), i));
      },
      outer.fill);
}

/// The one axis of a view's operand that follows `axis` in whole chunks, if there is one.
std::optional<int> axis_behind(Value x, int axis) {
  const prim::View* outer = followed_view(x);
  const Sym k = index_variables(x.shape())[axis];
  const auto moves = [&](const Sym& i) { return depends_on(i, k); };
  if (!outer || !k.atom() || std::ranges::count_if(outer->index, moves) != 1) return std::nullopt;
  const int inner = std::ranges::find_if(outer->index, moves) - outer->index.begin();
  const Sym& size = x.node().operands[0].dim(inner);
  const Sym start = outer->index[inner] - k;
  const bool is_whole = start == 0 && size == x.dim(axis);
  const bool is_aligned_part = !moves(start) && start % chunk_of(x) == 0 &&
                               size % chunk_of(x) == 0 && x.dim(axis) % chunk_of(x) == 0;
  return is_whole || is_aligned_part ? std::optional(inner) : std::nullopt;
}

/// `x` with zeros along an axis up to whole chunks, which lie in memory. Where that is an axis of
/// what `x` views, such as an image's channels, only that is stored.
Value in_chunks(Value x, int axis) {
  Shape shape = x.shape();
  shape[axis] = ceil_div(shape[axis], chunk_of(x)) * chunk_of(x);
  if (const std::optional<int> inner = axis_behind(x, axis))
    return seen_through(*followed_view(x), in_chunks(x.node().operands[0], *inner), shape);
  if (growth_of(x) > kMostGrowth) return extended(x, axis, shape[axis]);
  return move_axis(stored(extended(move_axis(x, axis, -1), x.rank() - 1, shape[axis])), -1, axis);
}

/// Whether it needs no copy for that, if what it views is stored in row-major order.
bool is_in_chunks(Value x, int axis) {
  if (!followed_view(x)) return axis == x.rank() - 1 && x.dim(axis) % chunk_of(x) == 0;
  const std::optional<int> inner = axis_behind(x, axis);
  return inner && is_in_chunks(x.node().operands[0], *inner);
}

Value rounded(Value x) {
  if (const prim::View* outer = followed_view(x))
    return seen_through(*outer, rounded(x.node().operands[0]), x.shape());
  return map(x, round_to_tf32<Expr>);
}

class TileLayout {
 public:
  explicit TileLayout(bool rounds_to_tf32) : rounds_to_tf32_(rounds_to_tf32) {}

  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) const {
    if (const auto* attention = node.as<composites::SoftmaxProduct>())
      return Values{attention->apply(for_attention(node, in))};
    const auto* contract = node.as<prim::Contract>();
    if (contract && contract->is_absorbed())
      return target.add(*contract, for_scores(*contract, in)).results();
    if (!contract || !contract->is_tiled()) return std::nullopt;
    prim::Contract laid_out = *contract;
    const Values operands = for_product(laid_out, for_tensor_cores(in[0]), for_tensor_cores(in[1]));
    return target.add(laid_out, operands).results();
  }

 private:
  Value for_tensor_cores(Value x) const {
    return rounds_to_tf32_ && x.dtype() == DType::F32 ? rounded(x) : x;
  }

  /// A matrix that lies the other way round stays so, since a gradient needs it both ways.
  static Value laid_out(Value x, int last_line_axis, int last_depth_axis, bool is_matrix) {
    const bool stays_transposed = is_matrix && is_half(x.dtype()) && !x.node().is_fixed &&
                                  x.dim(last_depth_axis) % chunk_of(x) == 0 &&
                                  is_in_chunks(x, last_line_axis);
    return in_chunks(x, stays_transposed ? last_line_axis : last_depth_axis);
  }

  static Values for_product(prim::Contract& contract, Value lhs, Value rhs) {
    const int batch_rank = contract.batch_rank;
    const Shape rows = part(lhs.shape(), 0, lhs.rank() - contract.reduce_rank);
    Shape depth = part(lhs.shape(), rows.size());
    // Windows that hardly overlap are better copied out whole than padded one by one.
    std::erase(depth, 1);
    if (depth.empty() || (depth.back() % chunk_of(lhs) != 0 && growth_of(lhs) <= 1))
      depth = {product(depth)};
    const bool is_aligned = depth.back() % chunk_of(lhs) == 0;
    const bool is_small = estimate(product(lhs.shape()) * rhs.dim(-1)) < kFewestProductsToCopy;
    if (!is_aligned && (is_small || lhs.dtype() != rhs.dtype())) return {lhs, rhs};

    lhs = reshape(lhs, joined(rows, depth));
    rhs = reshape(rhs, joined(part(rows, 0, batch_rank), depth, Shape{rhs.dim(-1)}));
    contract.reduce_rank = depth.size();
    const bool is_matrix = depth.size() == 1;
    const auto if_worth_it = [&](Value x, Value copy) {
      const bool is_given = tiled_source_of(x).node().as<prim::Input>() && !x.node().is_fixed;
      return is_small && is_given ? x : copy;
    };
    return {if_worth_it(lhs, laid_out(lhs, lhs.rank() - 2, lhs.rank() - 1,
                                      is_matrix && rows.size() == batch_rank + 1)),
            if_worth_it(rhs, laid_out(rhs, rhs.rank() - 1, rhs.rank() - 2, is_matrix))};
  }

  /// Queries, keys and values are best stored with each head's elements together. A cache stays
  /// as it is, and float32 may as well be computed as it is copied.
  static Value head_by_head(Value x, int axis) {
    const Node& source = tiled_source_of(x).node();
    const bool is_free = source.as<prim::Map>() || source.as<prim::Contract>();
    return is_half(x.dtype()) && is_free && x.dim(axis) % chunk_of(x) == 0 ? in_chunks(x, axis) : x;
  }

  Values for_scores(const prim::Contract& contract, const Values& in) const {
    Values both{before_widening(in[0]), before_widening(in[1])};
    if (both[0].dtype() != both[1].dtype()) both = in;
    return {head_by_head(for_tensor_cores(both[0]), both[0].rank() - 1),
            head_by_head(for_tensor_cores(both[1]), contract.batch_rank)};
  }

  /// Weights of 16 bits lose no more than the model's own rounding of the result does.
  static bool is_rounded_to(DType half, Value result) {
    const auto rounds = [&](const Node& user) {
      if (!contains(user.operands, result)) return true;
      if (user.as<prim::View>()) return is_rounded_to(half, {&user, 0});
      return user.as<prim::Map>() && user.operands.size() == 1 && user.types[0].dtype == half;
    };
    const Graph& graph = result.graph();
    return std::ranges::all_of(graph.nodes(), rounds) &&
           std::ranges::find(graph.outputs(), result, &NamedValue::value) == graph.outputs().end();
  }

  Values for_attention(const Node& node, Values in) const {
    const Value halves = before_widening(in[kWeighedValues]);
    const Value values = is_half(halves.dtype()) && is_rounded_to(halves.dtype(), {&node, 0})
                             ? halves
                             : in[kWeighedValues];
    in[kWeighedValues] = head_by_head(for_tensor_cores(values), values.rank() - 1);
    return in;
  }

  bool rounds_to_tf32_;
};

}  // namespace

std::unique_ptr<Graph> lay_out_tiles(const Graph& graph, bool rounds_to_tf32) {
  return rebuild(graph, TileLayout(rounds_to_tf32));
}

}  // namespace ingot
