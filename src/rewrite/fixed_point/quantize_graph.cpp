// Each value is rounded as late as it can be. So a bias, a batch norm, a residual and a ReLU all
// join the one rounding of the convolution before them.
#include "rewrite/fixed_point/quantize_graph.hpp"

#include "ops/quantized/quantization.hpp"
#include "rewrite/fixed_point/constants.hpp"
#include "rewrite/fixed_point/rounder.hpp"
#include "rewrite/fixed_point/survey.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot::fixed_point {
namespace {

bool varies(Value x) { return x.dtype() == DType::F32 && !behind_views(x).node().is_constant; }

bool is_float_product(const Node& node) {
  const auto is_float32 = [](Value x) { return x.dtype() == DType::F32; };
  return (node.as<prim::Contract>() || node.as<composites::Convolution>()) && !node.is_constant &&
         std::ranges::all_of(node.operands, is_float32);
}

bool hides_float_product(const Node& node) {
  const auto has_one = [](const std::shared_ptr<const Graph>& body) {
    return std::ranges::any_of(
        body->nodes(), [](const Node& x) { return is_float_product(x) || hides_float_product(x); });
  };
  if (node.control()) return std::ranges::any_of(node.control()->bodies, has_one);
  const auto* call = node.as<prim::Call>();
  return call && !is_float_product(node) && has_one(call->body);
}

/// Zero lies on it, for the sake of padding and of ReLUs.
std::optional<ByteGrid> grid_for(Range range) {
  const double low = range.low;
  const auto scale = static_cast<float>((range.high - low) / 255);
  // Samples that give nothing but zeros don't tell what other inputs will.
  if (!std::isnormal(scale)) return std::nullopt;
  return ByteGrid{DType::I8, scale, static_cast<int>(std::rint(-low / scale)) - 128};
}

/// With a scale for each position along `axis`, or with one if that is negative.
Value in_bytes(Value weights, int axis) {
  const Value few = compact(weights);
  Axes others = sequence(0, few.rank());
  std::erase(others, axis);
  const Value scale = folded(reduce(abs(few), ScalarOp::Max, others, true) / 127);
  const Value codes = map({few, scale}, [](const Exprs& e) {
    return cast(where(greater(e[1], 0), round(e[0] / e[1]), 0), DType::I8);
  });
  const Quantization channels{.scale = reshape(scale, {product(scale.shape())}), .axis = axis};
  return broadcast_to(dequantize(folded(codes), channels), weights.shape());
}

/// The axis of an operand along which a product's result has its channels, or -1.
int channel_axis(const Node& product, int operand) {
  const auto* matmul = product.as<prim::Contract>();
  if (!matmul) return operand == 1 ? 0 : -1;
  const int rank = product.operands[operand].rank();
  if (rank == matmul->batch_rank + matmul->reduce_rank) return -1;
  return rank - 1 - (operand == 0 ? matmul->reduce_rank : 0);
}

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Ranges& ranges, const OnProduct& on_product)
      : graph_(graph), ranges_(ranges), on_product_(on_product), survey_(graph, ranges) {}

  std::unique_ptr<Graph> run() {
    const auto declare = [&](Graph& target) {
      return transformed(graph_.inputs(), [&](const NamedValue& x) {
        return copies_[x.value] = target.add_input(x.name, x.value.type());
      });
    };
    const Rule rule = [&](Graph& target, const Node& node, const Values&) {
      const Values results = translate(target, node);
      for (int i = 0; const Value& x : results) copies_[{&node, i++}] = x;
      if (const Value first(&node, 0); is_kept_as_bytes(first)) copies_[first] = rounded(first);
      return std::optional(results);
    };
    size_t output = 0;
    return rebuild(graph_, rule, declare,
                   [&](Value) { return in_floats(graph_.outputs()[output++].value); });
  }

 private:
  /// What is used twice is kept in memory, where bytes take a quarter of the room. But all steps of
  /// an activation are to end up in one table.
  bool is_kept_as_bytes(Value old) {
    if (!varies(old) || !survey_.is_shared_by_layers(old) || survey_.needs_floats(old))
      return false;
    const Value x = copies_.at(old);
    return rounder_.comes_from_bytes(x) && (survey_.is_read_whole(old) || !rounder_.has_table(x));
  }

  Values translate(Graph& target, const Node& node) {
    const auto with = [&](const std::function<Value(Value)>& form) {
      return copy_with(target, node, transformed(node.operands, form));
    };
    const auto as_it_is = [&](Value x) { return copies_.at(x); };
    if (node.is_constant || node.as<prim::View>()) return with(as_it_is);
    if (hides_float_product(node)) on_product_(node, false);
    if (is_float_product(node)) {
      const Values result =
          copy_with(target, node, transformed(sequence(0, 2), [&](int i) {
                      const Value x = node.operands[i];
                      return varies(x) ? rounded(x) : in_bytes(as_it_is(x), channel_axis(node, i));
                    }));
      const bool is_quantized = rounder_.comes_from_bytes(result[0]);
      on_product_(node, is_quantized);
      if (is_quantized) return result;
    } else if (node.types.size() == 1 && node.types[0].dtype == DType::F32) {
      if (const Values result = with(as_it_is); stays_in_integers(result[0])) return result;
      // Other floats may have any range, as a mask does.
      const auto is_roundable = [&](Value x) {
        return !varies(x) || (!survey_.needs_floats(x) && (rounder_.comes_from_bytes(as_it_is(x)) ||
                                                           rounded_.contains(behind_views(x))));
      };
      if (std::ranges::all_of(node.operands, is_roundable)) {
        const Values result = with([&](Value x) { return varies(x) ? rounded(x) : as_it_is(x); });
        if (stays_in_integers(result[0])) return result;
      }
    }
    return with([&](Value x) { return in_floats(x); });
  }

  static Values copy_with(Graph& target, const Node& node, const Values& operands) {
    const auto* outer = node.as<prim::View>();
    if (!outer) return target.add(node.primitive, operands).results();
    return {
        view(operands[0], outer->shape, [&](const Index&) { return outer->index; }, outer->fill)};
  }

  /// Of two products in one sum, the first would wait in memory as int32.
  bool stays_in_integers(Value x) {
    const std::optional<Linear>& form = rounder_.linear_form(x);
    return form ? form->product_count() <= 1 : rounder_.comes_from_bytes(x);
  }

  /// A value of the old graph as dequantised bytes, if it has a range.
  Value rounded(Value old) {
    if (rounded_.contains(old)) return rounded_[old];
    const Value x = copies_.at(old);
    if (behind_views(x).node().as<composites::Dequantize>()) return x;
    if (old.node().as<prim::View>())
      return copy_with(x.graph(), old.node(), {rounded(old.node().operands[0])})[0];
    const std::optional<ByteGrid> grid = grid_for(ranges_.at(old));
    if (!grid) return x;
    const OriginRef origin = x.graph().origin();
    if (old.node().origin) x.graph().set_origin(old.node().origin);
    rounded_[old] = grid->dequantize(rounder_.quantize(x, *grid));
    x.graph().set_origin(origin);
    return rounded_[old];
  }

  Value in_floats(Value old) {
    const Value x = copies_.at(old);
    if (!varies(old) || behind_views(x).node().as<composites::Dequantize>()) return x;
    const std::optional<Value> exact = rounder_.evaluate(x);
    if (exact) return *exact;
    // Each part keeps a scale of its own.
    if (old.node().as<prim::View>() || old.node().as<prim::Concat>())
      return copy_with(x.graph(), old.node(),
                       transformed(old.node().operands, [&](Value y) { return in_floats(y); }))[0];
    return survey_.needs_floats(old) ? x : rounded(old);
  }

  const Graph& graph_;
  const Ranges& ranges_;
  const OnProduct& on_product_;
  const Survey survey_;
  Rounder rounder_{Accuracy::Compact};
  /// Both have values of the old graph as keys.
  std::unordered_map<Value, Value> copies_;
  std::unordered_map<Value, Value> rounded_;
};

}  // namespace

Values values_to_measure(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  Values found;
  for (const Node& node : graph.nodes()) {
    if (uses[node.id] > 0 && !node.as<prim::View>())
      std::ranges::copy_if(node.results(), std::back_inserter(found), varies);
  }
  return found;
}

std::unique_ptr<Graph> quantize_graph(const Graph& graph, const Ranges& ranges,
                                      const OnProduct& on_product) {
  return Quantizer(graph, ranges, on_product).run();
}

}  // namespace ingot::fixed_point
