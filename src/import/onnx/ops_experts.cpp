// ONNX Runtime's mixtures of experts. The tokens are sorted by the experts that they choose, and a
// loop takes each of those experts once, with all its tokens. The others' weights are never read.
#include <cmath>

#include "graph/control.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "ops/quantized/grouped_product.hpp"

namespace ingot::onnx {
namespace {

/// One expert, as the loop's body sees it.
struct Expert {
  Body& body;
  Sym number;

  /// Its part of what all experts have along the first axis. Null stays null.
  Value own(Value all) const { return all ? at(body.capture(all), 0, number) : all; }
};

/// Takes rows through one of an expert's dense layers.
using ExpertLayer = std::function<Value(const Expert&, Value rows)>;

/// Reads the layer fc1, fc2 or fc3, by its number, for all experts.
using ReadLayer = std::function<ExpertLayer(int number, const Sym& columns, const Sym& depth)>;

/// The experts that each token chooses, and the weights of their results. Both are [tokens, k].
struct Routing {
  Value experts;
  Value weights;
};

Value router_scores(Op& op) {
  const Value x = op.float_input(0);
  if (x.rank() < 2) fail("the input must have 2 or 3 axes, but is {}", x.type());
  const Shape shape{product(part(x.shape(), 0, x.rank() - 1)), op.input(2).dim(0)};
  return widened(with_shape(op.float_input(1), shape, "'router_probs'"));
}

Value best_experts(Op& op, Value scores) {
  if (op.flag("use_sparse_mixer")) fail("'use_sparse_mixer' is not supported");
  const Sym& count = scores.dim(1);
  const int64_t k = op.positive("k", 1);
  op.graph().require_le(k, count, fmt::format("can't choose {} of {} experts", k, count));
  // Of equal scores, ONNX Runtime takes the last.
  const Value from_end = argsort(slice(scores, 1, count - 1, count, -1), 1, k, true);
  return dim_value(op.graph(), count - 1) - from_end;
}

/// The positions of the chosen experts, sorted by expert, and where each expert's start among them.
struct Assignments {
  explicit Assignments(Value chosen, const Sym& experts) {
    const Value flat = reshape(chosen, {product(chosen.shape())});
    order = argsort(flat, 0, flat.dim(0), false);
    const Value is_own = equal(iota(flat.graph(), {experts, 1}, 0), flat);
    counts = sum(cast(is_own, DType::I64), {1});
    starts = cumulative(counts, ScalarOp::Add, 0) - counts;
  }

  Value order;
  Value counts;
  Value starts;
};

/// The weighted sum of what `network` makes of each token with each expert that it chooses.
Value mix(Value tokens, const Routing& routing, const Sym& experts, const ExpertLayer& network) {
  Graph& graph = tokens.graph();
  const Sym& k = routing.experts.dim(1);
  const Assignments assigned(routing.experts, experts);
  const Value busy = true_positions(greater(assigned.counts, 0));
  const auto step = [&](Body& body, const Sym& iteration, const Values& results) {
    const Expert expert{body, bind_dim(at(body.capture(busy), 0, iteration), "an expert")};
    // The bound tells the schedules when there is just one row.
    const Sym count = min(bind_dim(expert.own(assigned.counts), "a count"), tokens.dim(0));
    const Value slots = slice(body.capture(assigned.order), 0,
                              bind_dim(expert.own(assigned.starts), "a start"), count);
    const Value rows = stored(take(body.capture(tokens), slots / dim_value(body.graph(), k), 0));
    return Values{scatter(results[0], network(expert, rows), [&](const Index& i) {
      return std::vector<GatherIndex>{unsqueeze(slots, {1}), i[1]};
    })};
  };
  const Value empty = full(graph, {tokens.dim(0) * k, tokens.dim(1)}, Scalar(tokens.dtype(), 0));
  const Value results = repeat(graph, busy.dim(0), {empty}, step)[0];
  return sum(reshape(results, {tokens.dim(0), k, tokens.dim(1)}) * unsqueeze(routing.weights, {2}),
             {1});
}

class ExpertActivation {
 public:
  ExpertActivation(Op& op, bool has_third_layer)
      : name_(op.choice("activation_type",
                        {"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"})),
        fusion_(op.integer("swiglu_fusion", 0)),
        alpha_(op.real("activation_alpha", 1)),
        beta_(op.real("activation_beta", 0)),
        limit_(op.real("swiglu_limit", HUGE_VALF)),
        limits_result_(op.flag("swiglu_limit_after_activation")) {
    if (fusion_ < 0 || fusion_ > 2) fail("'swiglu_fusion' must be 0, 1 or 2, but is {}", fusion_);
    if (name_.ends_with("glu") && is_fused() == has_third_layer)
      fail("{} needs either a 'swiglu_fusion' of 1 or 2, or the weights of fc3", quote(name_));
  }

  /// Whether the first layer gives both the gates and what they multiply.
  bool is_fused() const { return name_.ends_with("glu") && fusion_ != 0; }

  /// Takes the results of the first layer, and of the third if there is one.
  Value operator()(Value first, Value third) const {
    if (is_fused()) {
      const Sym half = first.dim(1) / 2;
      const int step = fusion_ == 1 ? 2 : 1;
      third = slice(first, 1, fusion_ == 1 ? 1 : half, half, step);
      first = slice(first, 1, 0, half, step);
    }
    if (!third) return map(first, [&](Expr x) { return gate(x); });
    return map({first, third}, [&](const Exprs& e) {
      if (name_ != "swiglu") return gate(e[0]) * e[1];
      return gate(e[0]) * (minimum(maximum(e[1], -limit_), limit_) + beta_);
    });
  }

 private:
  Expr gate(Expr x) const {
    if (name_ == "identity") return x;
    if (name_ == "relu") return maximum(x, 0);
    if (name_ == "relu2") return maximum(x, 0) * maximum(x, 0);
    if (name_ == "silu") return x * sigmoid(x);
    if (name_ != "swiglu") return fast_gelu(x);
    const auto swish = [&](Expr e) { return e * sigmoid(e * alpha_); };
    return limits_result_ ? minimum(swish(x), limit_) : swish(minimum(x, limit_));
  }

  std::string_view name_;
  int64_t fusion_;
  double alpha_;
  double beta_;
  double limit_;
  bool limits_result_;
};

/// The widths of a token, and between an expert's layers.
struct ExpertWidths {
  /// `weights` are those of fc2, with `in_element` of them in an element.
  ExpertWidths(Value x, Value weights, int in_element = 1) {
    hidden = x.dim(-1).is_constant() ? x.dim(-1) : weights.dim(1);
    if (weights.rank() != 3 || hidden == 0)
      fail("the weights of fc2, {}, don't fit the input {}", weights.type(), x.type());
    inner = weights.dim(1) * weights.dim(2) * in_element / fixed(hidden, "the width of a token");
  }

  Sym hidden;
  Sym inner;
};

Value mixture(Op& op, const Routing& routing, const ExpertWidths& widths, bool has_third_layer,
              const ReadLayer& read) {
  const Sym& hidden = widths.hidden;
  const Sym& inner = widths.inner;
  const Shape& given = op.input(0).shape();
  const Value x =
      with_shape(op.input(0), joined(part(given, 0, given.size() - 1), Shape{hidden}), "the input");
  const ExpertActivation activation(op, has_third_layer);
  const ExpertLayer first = read(1, activation.is_fused() ? 2 * inner : inner, hidden);
  const ExpertLayer second = read(2, hidden, inner);
  const ExpertLayer third = has_third_layer ? read(3, inner, hidden) : nullptr;
  const auto network = [&](const Expert& expert, Value rows) {
    return second(expert, activation(first(expert, rows), third ? third(expert, rows) : Value()));
  };
  const Value tokens = reshape(widened(x), {routing.experts.dim(0), hidden});
  return cast(reshape(mix(tokens, routing, op.input(2).dim(0), network), x.shape()), x.dtype());
}

/// The weights of a layer as [experts, columns, depth], with `in_element` of them in an element.
/// Older files declare [experts, depth, columns] for the same order in memory.
Value expert_weights(Op& op, Value given, int number, const Sym& columns, const Sym& depth,
                     int in_element = 1) {
  const Shape shape{op.input(2).dim(0), columns, depth / in_element};
  const std::string what = fmt::format("the weights of fc{}", number);
  op.graph().require_equal(depth % in_element, 0, "a row of " + what + " must fill whole bytes");
  const bool is_older = given.shape() == Shape{shape[0], depth, columns / in_element};
  return is_older ? reshape(given, shape) : with_shape(given, shape, what);
}

/// `layer` plus the optional bias at `position`.
ExpertLayer with_expert_bias(Op& op, int position, const Sym& columns, ExpertLayer layer) {
  if (!op.optional_input(position)) return layer;
  const Value bias = with_shape(op.table_input(position), {op.input(2).dim(0), columns}, "a bias");
  return [=](const Expert& expert, Value rows) {
    return layer(expert, rows) + cast(expert.own(bias), rows.dtype());
  };
}

Value moe_op(Op& op) {
  const Value scores = router_scores(op);
  const Value experts = best_experts(op, scores);
  const Value weights = op.flag("normalize_routing_weights")
                            ? softmax(take_along(scores, experts, 1), 1)
                            : take_along(softmax(scores, 1), experts, 1);
  const auto read = [&](int number, const Sym& columns, const Sym& depth) {
    const Value all = expert_weights(op, op.table_input(2 * number), number, columns, depth);
    return with_expert_bias(op, 2 * number + 1, columns, [=](const Expert& expert, Value rows) {
      return matmul(rows, transpose(cast(expert.own(all), rows.dtype()), {1, 0}));
    });
  };
  return mixture(op, {experts, weights}, {op.input(0), op.input(4)},
                 static_cast<bool>(op.optional_input(6)), read);
}

// Quantised experts.

int expert_bits(Op& op, int number) {
  return packed_bits(op, fmt::format("fc{}_expert_weight_bits", number),
                     packed_bits(op, "expert_weight_bits", 4));
}

/// The longest group that divides a block and has a kernel, or else the block.
int64_t group_within(int64_t block) {
  constexpr int64_t kLongestTried = 1024;
  for (int64_t group = std::min(block, kLongestTried); group > 0; --group) {
    if (block % group == 0 && has_grouped_kernel(group)) return group;
  }
  return block;
}

ExpertLayer quantized_layer(Op& op, int number, const Sym& columns, const Sym& depth) {
  const int position = 3 * number - 1;
  const int bits = expert_bits(op, number);
  const Value bytes = expert_weights(op, op.input(position), number, columns, depth, 8 / bits);
  const Sym& experts = bytes.dim(0);
  const int64_t length = fixed(depth, "the width of a layer");
  const int64_t declared = op.integer("block_size", 0);
  const int64_t block = declared > 0 ? declared : length;
  if (length == 0 || length % block != 0 || block * bits % 8 != 0)
    fail("can't cut rows of {} weights into blocks of {}", length, block);

  // Without blocks, the parameters have no axis for them.
  Shape shape{experts, columns, length / block};
  if (declared <= 0) shape.pop_back();
  const Value scales = with_shape(op.table_input(position + 1), shape, "the scales");
  Value zero_points = op.optional_input(10 + number);
  shape.back() = ceil_div(shape.back() * bits, 8);
  if (zero_points) zero_points = with_shape(zero_points, shape, "the zero points");

  const int64_t group = group_within(block);
  const bool rounds = may_round_input(op) && declared > 0 && has_grouped_kernel(group);
  return with_expert_bias(op, position + 2, columns, [=](const Expert& expert, Value rows) {
    Value factors = expert.own(scales);
    Value zeros = expert.own(zero_points);
    if (group != declared) {
      const auto for_groups = [&](Value x) {
        return view(reshape(x, {columns, length / block}), {columns, length / group},
                    [&](const Index& i) { return Index{i[0], i[1] / (block / group)}; });
      };
      if (zeros) zeros = for_groups(cast(unpack(zeros, -1, bits, factors.dim(-1)), DType::F32));
      factors = for_groups(factors);
    }
    const BlockFormat format = n_bits_format(bits, group, factors, zeros);
    const Value codes =
        reshape(expert.own(bytes), {columns, length / group, format.bytes_in_group()});
    const Value weights = dequantize_blocks({format, codes, factors, zeros}, length);
    return matmul(rounds ? round_to_bytes(rows, group) : rows, transpose(weights, {1, 0}));
  });
}

Value qmoe_op(Op& op) {
  op.choice("quant_type", {"int"});
  if (op.integer("weights_prepacked", -1) == 1)
    fail("weights that are packed for ONNX Runtime's CUDA kernels are not supported");
  const Value scores = router_scores(op);
  const Value experts = best_experts(op, scores);
  // It only concerns 'router_weights': ONNX Runtime always normalises a softmax here.
  const bool normalizes = op.flag("normalize_routing_weights");
  Value weights = softmax(take_along(scores, experts, 1), 1);
  if (op.optional_input(14)) {
    const Value given = with_shape(op.float_input(14), scores.shape(), "'router_weights'");
    weights = take_along(widened(given), experts, 1);
    if (normalizes) weights = weights * reciprocal_or_zero(sum(weights, {1}, true));
    // ONNX Runtime skips an expert whose weight isn't positive.
    weights = maximum(weights, 0);
  }
  op.ignore({"fc3_expert_weight_bits"});
  return mixture(op, {experts, weights}, {op.input(0), op.input(5), 8 / expert_bits(op, 2)},
                 static_cast<bool>(op.optional_input(8)),
                 std::bind_front(quantized_layer, std::ref(op)));
}

}  // namespace

Family expert_operators() {
  return {
      {"com.microsoft.MoE", moe_op,
       "Runs only the experts that the tokens choose. `use_sparse_mixer` is refused."},
      {"com.microsoft.QMoE", qmoe_op,
       "As `MoE`, with integer weights of 2, 4 or 8 bits. Weights in blocks round their input to "
       "int8 at `accuracy_level` 4, and at no other."},
  };
}

}  // namespace ingot::onnx
