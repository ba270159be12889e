// The live tokens of all sequences are packed into one, whose length is found as the model runs. A
// node that is needed only at live tokens is computed on that. Any other reads a packed value
// through a gather, in which a token that isn't live takes the elements of the last one before it
// that is.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/compact.hpp"
#include "rewrite/padding/live_tokens.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/slicing.hpp"

namespace ingot::padding {
namespace {

class TokenPacker {
 public:
  explicit TokenPacker(const Demand& demand)
      : demand_(demand), tokens_(demand.tokens), old_live_(live_tokens(demand)) {}

  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) {
    if (node.graph != &old_live_.graph()) return std::nullopt;
    if (demand_.axes_of[node.id]) return compute_packed(target, node, in);
    const auto* view = node.as<prim::View>();
    // Each view has a gather of its own, which its user then fuses.
    if (view && !view->fill && !view->stored && packed_.contains(node.operands[0]))
      return Values{unpacked(node.operands[0], view->shape, view->index)};
    const auto attention = std::ranges::find(demand_.attentions, &node, &MaskedAttention::node);
    if (attention == demand_.attentions.end()) return std::nullopt;
    return Values{attend(target, *attention, in)};
  }

 private:
  void find_live_tokens(Graph& target) {
    if (live_) return;
    live_ = copy_ahead(old_live_, target);
    const Value flat = reshape(live_, {product(live_.shape())});
    chosen_ = true_positions(flat);
    slots_ = reshape(cumulative(cast(flat, DType::I64), ScalarOp::Add, 0) - 1, live_.shape());
  }

  Values compute_packed(Graph& target, const Node& node, const Values& in) {
    find_live_tokens(target);
    const Values operands = transformed(sequence(0, in.size()), [&](int operand) {
      const TokenAxes axes = axes_in_operand(node, *demand_.axes_of[node.id], operand);
      if (axes.axes.empty()) return in[operand];
      const Value direct = view_of_packed(node.operands[operand], axes);
      return direct ? direct : packed(in[operand], axes);
    });
    const Values results = on_slices(target, node, operands);
    return transformed(node.results(), [&](Value old) {
      packed_[old] = results[old.result()];
      return unpacked(old, old.shape(), index_variables(old.shape()));
    });
  }

  /// A packed value keeps its rank, so a node needs no change to work on it.
  Shape packed_shape(Shape shape, const TokenAxes& along) const {
    shape[along.axes[0]] = 1;
    shape[along.axes.back()] = chosen_.dim(0);
    return shape;
  }

  /// An old value, if it is a view of a packed one that keeps each token's elements together.
  Value view_of_packed(Value old, const TokenAxes& along) const {
    Index index = tokens_.at_token(old.shape(), along);
    Value source = old;
    if (const auto* outer = old.node().as<prim::View>(); outer && !outer->fill) {
      index = substitute(outer->index, bind_all(index_variables(old.shape()), index));
      source = old.node().operands[0];
    }
    if (!packed_.contains(source)) return {};
    const TokenAxes& own = *demand_.axes_of[source.node().id];
    if (!tokens_.is_at_token(index, own)) return {};
    return view(packed_.at(source), packed_shape(old.shape(), along), [&](const Index& i) {
      index[own.axes[0]] = 0;
      index[own.axes.back()] = i[along.axes.back()];
      return index;
    });
  }

  Value packed(Value whole, const TokenAxes& along) const {
    Graph& graph = whole.graph();
    const Value length = dim_value(graph, max(tokens_.length, 1));
    const Value sequence = chosen_ / length;
    const Value position = chosen_ - sequence * length;
    const Values places = along.axes.size() == 2 ? Values{sequence, position}
                          : along.is_position_major
                              ? Values{position * dim_value(graph, tokens_.sequences) + sequence}
                              : Values{chosen_};
    const Value data = compact(whole);
    const Value rows = gather(data, packed_shape(data.shape(), along), [&](const Index& i) {
      std::vector<GatherIndex> source(i.begin(), i.end());
      for (size_t k = 0; k < places.size(); ++k) {
        const int axis = along.axes[k];
        source[axis] = data.dim(axis) == 1
                           ? GatherIndex(0)
                           : with_trailing_axes(places[k], data.rank() - along.axes.back());
      }
      return source;
    });
    return broadcast_to(rows, packed_shape(whole.shape(), along));
  }

  /// A view of an old value that has been packed.
  Value unpacked(Value old, const Shape& shape, const Index& index) const {
    const TokenAxes& along = *demand_.axes_of[old.node().id];
    const Value laid_out = reshape(along.is_position_major ? transpose(slots_, {1, 0}) : slots_,
                                   picked(old.shape(), along.axes));
    return gather(packed_.at(old), shape, [&](const Index&) {
      std::vector<GatherIndex> source(index.begin(), index.end());
      source[along.axes[0]] = 0;
      source[along.axes.back()] =
          view(laid_out, shape, [&](const Index&) { return picked(index, along.axes); });
      return source;
    });
  }

  Value attend(Graph& target, const MaskedAttention& attention, const Values& in) {
    find_live_tokens(target);
    const ScoreBounds bounds{copy_ahead(attention.bounds.one, target),
                             copy_ahead(attention.bounds.other, target)};
    const Shape queries = part(in[kScores].shape(), 0, in[kScores].rank() - 1);
    auto [first, end] = bounds.visible_keys();
    if (attention.skips_queries) {
      const Sym heads = estimate(queries[0]) / estimate(tokens_.sequences);
      const Value is_live = compact(
          view(live_, queries, [&](const Index& i) { return Index{i[0] / heads, i.back()}; }));
      first = where(is_live, first, cast(dim_value(target, tokens_.length), DType::I32));
      end = where(is_live, end, 0);
    }
    return softmax_product(in[kScores], in[kWeighedValues],
                           attention.node->as<composites::SoftmaxProduct>()->zeros,
                           {broadcast_to(first, queries), broadcast_to(end, queries)});
  }

  const Demand& demand_;
  const Tokens& tokens_;
  Value old_live_;
  Value live_;
  /// The row-major positions of the live tokens, and for each token its place among those.
  Value chosen_;
  Value slots_;
  std::unordered_map<Value, Value> packed_;
};

/// The masks are computed ahead of their turn, which must not be before their sizes are known.
bool binds_sizes_meanwhile(const Graph& graph, const Demand& demand) {
  const size_t first = std::ranges::find_if(demand.axes_of, &std::optional<TokenAxes>::has_value) -
                       demand.axes_of.begin();
  return std::any_of(graph.nodes().begin() + first,
                     graph.nodes().begin() + std::max<size_t>(first, demand.attentions[0].node->id),
                     [](const Node& x) { return x.as<prim::BindDim>() || x.control(); });
}

}  // namespace
}  // namespace ingot::padding

namespace ingot {

bool mask_hides_work(const Graph& graph, const std::string& mask) {
  auto copy = rebuild(graph, [](Graph&, const Node&, const Values&) { return std::nullopt; });
  const std::optional<padding::Demand> demand = padding::find_demand(*copy);
  if (!demand || padding::binds_sizes_meanwhile(*copy, *demand)) return false;
  std::vector<bool> follows_mask(copy->nodes().size());
  follows_mask[std::ranges::find(copy->inputs(), mask, &NamedValue::name)->value.node().id] = true;
  for (const Node& node : copy->nodes()) {
    if (std::ranges::any_of(node.operands, [&](Value x) { return follows_mask[x.node().id]; }))
      follows_mask[node.id] = true;
  }
  return follows_mask[demand->attentions[0].bounds.one.node().id];
}

std::unique_ptr<Graph> skip_padding(const Graph& graph) {
  auto copy = rebuild(graph, [](Graph&, const Node&, const Values&) { return std::nullopt; });
  const std::optional<padding::Demand> demand = padding::find_demand(*copy);
  if (!demand || padding::binds_sizes_meanwhile(*copy, *demand)) return copy;
  return rebuild(*copy, padding::TokenPacker(*demand));
}

}  // namespace ingot
