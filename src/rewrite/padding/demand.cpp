// Reads flow from the outputs to the inputs, each as an index. A read is confined if it is at the
// token variables, which stand for any live token, or at a fixed position, which becomes live.
// Masked attention reads its keys at live tokens, a product with a mask its other factor, and a
// gather makes live what it chooses. A node whose reads are all confined reads its own operands at
// live tokens in turn.
#include "rewrite/padding/demand.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/compact.hpp"
#include "rewrite/attention/absorbed.hpp"
#include "rewrite/slicing.hpp"

namespace ingot::padding {
namespace {

/// A value with more reads than this is taken to be needed everywhere.
constexpr size_t kMostReads = 64;

struct Read {
  Index index;
  /// It takes only the live tokens' elements. Others multiply the rest by 0, which must be finite.
  bool is_exact = false;
  bool operator==(const Read&) const = default;
};

/// A value is `Input` if it depends on one that varies, and `Late` after a product of such.
enum class Source : uint8_t { Fixed, Input, Late };

Index through_view(const prim::View& view, const Index& index) {
  return substitute(view.index, bind_all(index_variables(view.shape), index));
}

bool is_single_step(const Node& node, ScalarOp op) {
  const auto* map = node.as<prim::Map>();
  return map && map->function.steps.size() == 1 && map->function.steps[0].op == op &&
         map->function.steps[0].operands == sequence(0, node.operands.size());
}

/// As `compact`, but also where a model expands a mask first, and then casts or compares it.
Value compact_mask(Value x, int steps_left = 4) {
  const auto* map = x.node().as<prim::Map>();
  if (!map || steps_left == 0) return compact(x);
  const Values operands =
      transformed(x.node().operands, [&](Value y) { return compact_mask(y, steps_left - 1); });
  return {&x.graph().add(*map, broadcast_together(operands)), 0};
}

class Survey {
 public:
  explicit Survey(Graph& graph) : graph_(graph), uses_(count_uses(graph)), reads_(uses_.size()) {}

  std::optional<Demand> run() {
    const std::optional<Tokens> tokens = find_tokens();
    if (!tokens) return std::nullopt;
    demand_.emplace(*tokens).axes_of.resize(uses_.size());
    for (const NamedValue& output : graph_.outputs()) read_all(output.value);
    for (size_t id = uses_.size(); id-- > 0;) {
      if (uses_[id] > 0 && source_of(graph_.nodes()[id]) == Source::Late) visit(graph_.nodes()[id]);
    }
    return skips_a_product_ && !demand_->attentions.empty() ? demand_ : std::nullopt;
  }

 private:
  const Tokens& tokens() const { return demand_->tokens; }

  Source source_of(const Node& wanted) {
    while (sources_.size() <= wanted.id) {
      const Node& node = graph_.nodes()[sources_.size()];
      Source source = node.as<prim::Input>() && !node.is_fixed ? Source::Input : Source::Fixed;
      for (const Value& x : node.operands) source = std::max(source, sources_[x.node().id]);
      const bool is_work = node.as<prim::Contract>() || node.as<prim::Call>() || node.control() ||
                           node.as<prim::Extern>();
      sources_.push_back(is_work && source == Source::Input ? Source::Late : source);
    }
    return sources_[wanted.id];
  }

  std::optional<ScoreBounds> mask_of(const Node& attention) {
    const auto bounds = bound_scores(attention.operands[kScores]);
    return bounds && bounds->one.rank() >= 3 && source_of(bounds->one.node()) == Source::Input
               ? bounds
               : std::nullopt;
  }

  /// They are the keys of the first masked attention.
  std::optional<Tokens> find_tokens() {
    for (size_t id = 0; id < uses_.size(); ++id) {
      const Node& node = graph_.nodes()[id];
      if (uses_[id] == 0 || !node.as<composites::SoftmaxProduct>() || !mask_of(node)) continue;
      const Value scores = node.operands[kScores];
      // The sequences may share their axis with the heads.
      for (const NamedValue& input : graph_.inputs()) {
        const Value x = input.value;
        if (scores.rank() == 3 && x.rank() == 2 && x.dim(1) == scores.dim(-1) && x.dim(0) != 0 &&
            heads_in(scores.dim(0), x.dim(0)))
          return Tokens(x.dim(0), x.dim(1));
      }
      return Tokens(scores.dim(0), scores.dim(-1));
    }
    return std::nullopt;
  }

  static std::optional<int64_t> heads_in(const Sym& extent, const Sym& sequences) {
    const int64_t heads = estimate(extent) / std::max<int64_t>(estimate(sequences), 1);
    return heads > 0 && heads * sequences == extent ? std::optional(heads) : std::nullopt;
  }

  void read(Value x, Read how) {
    std::vector<Read>& reads = reads_[x.node().id];
    if (reads.size() >= kMostReads || !is_simple(how.index)) {
      reads = {{index_variables(x.shape())}};
    } else if (!contains(reads, how)) {
      reads.push_back(std::move(how));
    }
  }

  void read_all(Value x) { read(x, {index_variables(x.shape())}); }

  void visit(const Node& node) {
    const auto* view = node.as<prim::View>();
    const auto* contract = node.as<prim::Contract>();
    if (view && !view->fill && !view->stored) {
      for (const Read& how : reads_[node.id])
        read(node.operands[0], {through_view(*view, how.index), how.is_exact});
    } else if (node.as<composites::SoftmaxProduct>()) {
      visit_attention(node);
    } else if (contract && contract->is_absorbed()) {
      // Its attention has read the queries and the keys.
    } else if (const std::optional<TokenAxes> axes = confining_axes(node)) {
      confine(node, *axes);
    } else if (node.as<prim::Gather>() && visit_choice_of_tokens(node)) {
      std::ranges::for_each(part(node.operands, 1), [&](Value x) { read_all(x); });
    } else if (!node.as<prim::Map>()) {
      for (const Value& x : node.operands) read_all(x);
    } else if (!visit_gate(node)) {
      for (const Value& x : node.operands) {
        for (const Read& how : reads_[node.id]) read(x, {how.index});
      }
    }
  }

  std::optional<TokenAxes> confining_axes(const Node& node) const {
    if (node.operands.empty() || result_axes(node, 0).empty()) return std::nullopt;
    const std::vector<Read>& reads = reads_[node.id];
    // Packed, such a map would take a pass of its own, which its reader now spares it.
    if (node.as<prim::Map>() && std::ranges::none_of(reads, &Read::is_exact)) return std::nullopt;
    for (const TokenAxes& axes : tokens().candidates(node.types[0].shape)) {
      const auto is_confined = [&](const Read& x) {
        return tokens().is_at_token(x.index, axes) || tokens().fixed_position(x.index, axes);
      };
      const auto counts = transformed(sequence(0, node.operands.size()), [&](int operand) {
        return axes_in_operand(node, axes, operand).axes.size();
      });
      const auto is_whole = [&](size_t count) { return count == 0 || count == axes.axes.size(); };
      if (!reads.empty() && std::ranges::all_of(reads, is_confined) &&
          std::ranges::all_of(counts, is_whole) && contains(counts, axes.axes.size()))
        return axes;
    }
    return std::nullopt;
  }

  void confine(const Node& node, const TokenAxes& axes) {
    demand_->axes_of[node.id] = axes;
    skips_a_product_ |= node.as<prim::Contract>() || node.as<prim::Call>();
    for (const Read& how : reads_[node.id]) {
      if (const std::optional<Sym> position = tokens().fixed_position(how.index, axes))
        add_once(demand_->used,
                 equal(iota(graph_, {tokens().length}, 0), dim_value(graph_, *position)));
    }
    for (int operand = 0; const Value& x : node.operands) {
      const TokenAxes own = axes_in_operand(node, axes, operand++);
      read(x, {own.axes.empty() ? index_variables(x.shape()) : tokens().at_token(x.shape(), own),
               true});
      if (!own.axes.empty() && is_float(x.dtype()) && source_of(x.node()) == Source::Input)
        add_once(demand_->entries, tokens_first(x, own));
    }
  }

  static void add_once(Values& all, Value x) {
    if (!contains(all, x)) all.push_back(x);
  }

  Value tokens_first(Value x, const TokenAxes& along) const {
    const Axes others = other_axes(along.axes, x.rank());
    const Shape shape =
        joined(Shape{tokens().sequences, tokens().length}, picked(x.shape(), others));
    return view(x, shape, [&](const Index& i) {
      Index source = substitute(tokens().at_token(x.shape(), along),
                                {{tokens().sequence, i[0]}, {tokens().position, i[1]}});
      for (size_t k = 0; k < others.size(); ++k) source[others[k]] = i[2 + k];
      return source;
    });
  }

  /// A product with a mask, or a choice by one, needs its other operand only where that lets it
  /// pass.
  bool visit_gate(const Node& node) {
    const bool chooses = is_single_step(node, ScalarOp::Select);
    if (!chooses && !is_single_step(node, ScalarOp::Mul)) return false;
    const auto has_source = [&](Source source, Value x) { return source_of(x.node()) == source; };
    const Values& in = node.operands;
    const auto mask = std::ranges::find_if(in, std::bind_front(has_source, Source::Input));
    const auto late = std::ranges::find_if(in, std::bind_front(has_source, Source::Late));
    if (mask == in.end() || (chooses && mask != in.begin()) || absorbed_behind(*late) ||
        std::ranges::count_if(in, std::bind_front(has_source, Source::Late)) != 1)
      return false;

    const Value gate = compact_mask(*mask);
    for (const TokenAxes& axes : tokens().candidates(gate.shape())) {
      if (product(picked(gate.shape(), other_axes(axes.axes, gate.rank()))) != 1) continue;
      const Value is_set =
          reshape(tokens_first(not_equal(gate, 0), axes), {tokens().sequences, tokens().length});
      add_once(demand_->used, late - in.begin() == 2 ? ~is_set : is_set);
      read(*late, {tokens().at_token(late->shape(), axes)});
      return true;
    }
    return false;
  }

  /// A gather needs only the tokens that the inputs choose, such as each sequence's last real one.
  bool visit_choice_of_tokens(const Node& node) {
    const Value data = node.operands[0];
    const std::vector<std::optional<Sym>>& index = node.as<prim::Gather>()->index;
    const auto is_late = [&](Value x) { return source_of(x.node()) == Source::Late; };
    const auto binds_size = [](const Node& x) { return x.as<prim::BindDim>() || x.control(); };
    const auto first_work =
        graph_.nodes().begin() + (std::ranges::find(sources_, Source::Late) - sources_.begin());
    const std::vector<TokenAxes> candidates = tokens().candidates(data.shape());
    const auto along =
        std::ranges::find_if(candidates, [&](const TokenAxes& x) { return !index[x.axes.back()]; });
    if (along == candidates.end() ||
        std::any_of(first_work, graph_.nodes().begin() + node.id, binds_size) ||
        std::ranges::any_of(part(node.operands, 1), is_late))
      return false;

    std::vector<GatherIndex> places;
    for (size_t axis = 0, operand = 1; axis < index.size(); ++axis) {
      // It is for the gather itself to report a position that is outside.
      const Value last = dim_value(graph_, data.dim(axis) - 1);
      places.push_back(index[axis]
                           ? GatherIndex(*index[axis])
                           : GatherIndex(maximum(minimum(node.operands[operand++], last), 0)));
    }
    const Value is_chosen =
        scatter(full(graph_, picked(data.shape(), along->axes), {DType::Bool, false}),
                full(graph_, node.types[0].shape, {DType::Bool, true}),
                [&](const Index&) { return picked(places, along->axes); });
    add_once(demand_->used,
             tokens_first(is_chosen, {sequence(0, along->axes.size()), along->is_position_major}));
    read(data, {tokens().at_token(data.shape(), *along), true});
    return true;
  }

  void visit_attention(const Node& node) {
    const Value scores = node.operands[kScores];
    const Value values = node.operands[kWeighedValues];
    const std::optional<ScoreBounds> bounds = mask_of(node);
    const std::optional<int64_t> heads = heads_in(scores.dim(0), tokens().sequences);
    const bool skips_keys = bounds && heads && scores.dim(-1) == tokens().length;
    Index at_query = index_variables(scores.shape());
    Index at_key = at_query;
    if (skips_keys) {
      at_key[0] = tokens().sequence * *heads + Sym::index("head", *heads);
      at_key.back() = tokens().position;
      const auto takes_live_queries = [&](const Read& x) {
        return x.is_exact && x.index[0] / *heads == tokens().sequence &&
               x.index.end()[-2] == tokens().position;
      };
      const bool skips_queries = scores.dim(-2) == tokens().length &&
                                 std::ranges::all_of(reads_[node.id], takes_live_queries);
      demand_->attentions.push_back({&node, *bounds, skips_queries});
      if (skips_queries) {
        at_query[0] = at_key[0];
        at_query.end()[-2] = tokens().position;
      }
    }
    for (const Value& x : node.operands) {
      if (x != values) read_all(x);
    }
    read(values, {joined(part(at_key, 0, values.rank() - 2),
                         Index{at_key.back(), Sym::index("column", values.dim(-1))})});
    read_factor(scores, at_query, 0);
    read_factor(scores, at_key, 1);
  }

  /// Follows an index of the scores to the queries, or to the keys.
  void read_factor(Value x, Index index, int operand) {
    const Node* product = absorbed_behind(x);
    if (!product) return;
    while (&x.node() != product) {
      const Values& in = x.node().operands;
      if (const auto* view = x.node().as<prim::View>()) index = through_view(*view, index);
      x = *std::ranges::find_if(in, [&](Value y) { return absorbed_behind(y) == product; });
    }
    const Value factor = product->operands[operand];
    Index at = index_variables(factor.shape(), "depth");
    for (int axis = 0; const int own : result_axes(*product, operand)) {
      if (own >= 0) at[axis] = index[own];
      ++axis;
    }
    read(factor, {at});
  }

  Graph& graph_;
  /// These two cover the nodes that the graph had at first.
  std::vector<int> uses_;
  std::vector<std::vector<Read>> reads_;
  std::vector<Source> sources_;
  std::optional<Demand> demand_;
  bool skips_a_product_ = false;
};

}  // namespace

TokenAxes axes_in_operand(const Node& node, const TokenAxes& own, int operand) {
  const Axes results = result_axes(node, operand);
  TokenAxes found{.is_position_major = own.is_position_major};
  for (const int axis : own.axes) {
    if (contains(results, axis))
      found.axes.push_back(std::ranges::find(results, axis) - results.begin());
  }
  return found;
}

std::optional<Demand> find_demand(Graph& graph) { return Survey(graph).run(); }

}  // namespace ingot::padding
