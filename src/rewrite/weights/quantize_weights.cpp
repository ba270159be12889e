#include "rewrite/weights/quantize_weights.hpp"

#include <map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"
#include "ops/quantized/grouped_product.hpp"
#include "ops/quantized/quantization.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/swap.hpp"
#include "rewrite/weights/bit_allocation.hpp"

namespace ingot {
namespace {

constexpr int kGroupSize = 32;

/// Along the last axis. With the sign as their lowest bit, floats sort by magnitude.
Value furthest_from_zero(Value x) {
  const auto rotated = [](Expr bits, int left) { return bits << left | bits >> (32 - left); };
  const Value keys = map(x, [&](Expr e) { return rotated(bitcast(e, DType::U32), 1); });
  return map(reduce(keys, ScalarOp::Max, {-1}),
             [&](Expr e) { return bitcast(rotated(e, 31), DType::F32); });
}

/// The element of the largest magnitude gets the lowest code, which has no opposite. With few bits,
/// it often pays to clip that one a little. So this tries a few roundings of the group, fits a
/// scale to each by least squares, and takes the one with the least error.
Value choose_scales(Value reals, int bits) {
  const int half = 1 << (bits - 1);
  const Value furthest = furthest_from_zero(reals);
  if (bits == 8) return furthest / -half;
  const Value shares = reals * unsqueeze(reciprocal_or_zero(furthest), {-1});
  Value best_scale;
  Value best_fit;
  for (const double excess : {0.0, -0.5, 0.5, 1.0}) {
    const Value codes = map(shares, [&](Expr e) {
      return minimum(maximum(round(e * -(half + excess)), -half), half - 1);
    });
    const Value products = sum(codes * shares, {-1});
    const Value scale = products * reciprocal_or_zero(sum(codes * codes, {-1}));
    const Value fit = scale * products;
    best_scale = best_fit ? where(greater(fit, best_fit), scale, best_scale) : scale;
    best_fit = best_fit ? maximum(fit, best_fit) : fit;
  }
  return best_scale * furthest;
}

/// `reals` are in groups already.
BlockWeights quantize_groups(Value reals, int bits) {
  const BlockFormat format{bits, kGroupSize, DType::BF16, BlockFormat::Order::Planar};
  const int half = format.zero;
  const Value scales = cast(choose_scales(reals, bits), format.scale_type);
  const Value factors = unsqueeze(reciprocal_or_zero(widen(scales)), {-1});
  const Value codes = pack_planar(format, [&](int64_t first, int64_t count) {
    return map({slice(reals, -1, first, count), factors}, [&](const Exprs& e) {
      return nearest_integer(minimum(maximum(e[0] * e[1], -half), half - 1), DType::U8) + half;
    });
  });
  return {format, stored(codes), scales};
}

/// The nodes that give quantised tensors their scales and zero points, which must stay exact.
std::unordered_set<const Node*> quantization_parameters(const Graph& graph) {
  std::unordered_set<const Node*> found;
  for (const Node& node : graph.nodes()) {
    if (!node.as<composites::BlockDequantize>() && !node.as<composites::Dequantize>()) continue;
    for (const Value& x : node.operands) found.insert(&behind_views(x).node());
  }
  return found;
}

bool is_large_weight(Value x) {
  return x.node().is_fixed && !x.node().is_constant && is_float(x.dtype()) &&
         size_of(x.dtype()) <= 4 && provably_le(kFewestQuantizedElements, product(x.shape()));
}

Value source_of(Value weights) {
  while (!weights.node().operands.empty()) weights = weights.node().operands[0];
  return weights;
}

/// Gives the bits for some weights.
using ChooseBits = std::function<int(Value weights)>;

class Quantizer {
 public:
  Quantizer(const Graph& graph, const GroupFormat& format, ChooseBits bits,
            OnQuantized on_quantized)
      : format_(format),
        bits_(std::move(bits)),
        on_quantized_(std::move(on_quantized)),
        parameters_(quantization_parameters(graph)) {}

  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) const {
    if (node.as<composites::Convolution>()) return decompose(node, target, in, std::cref(*this));
    if (parameters_.contains(&node)) return std::nullopt;
    const auto* contract = node.as<prim::Contract>();
    const auto* gather = node.as<prim::Gather>();
    const std::optional<Value> result = contract ? multiply(in[0], in[1], *contract)
                                        : gather ? look_up(*gather, in)
                                                 : std::nullopt;
    return result ? std::optional(Values{*result}) : std::nullopt;
  }

 private:
  /// Of weights whose sums run along their last axis.
  BlockWeights quantized(Value weights) const {
    const Value reals = in_groups(cast(weights, DType::F32), kGroupSize);
    const BlockWeights groups = quantize_groups(reals, bits_(weights));
    if (!on_quantized_) return groups;
    const auto bytes = [](Value x, DType type) {
      return product(x.shape()).constant_term() * size_of(type);
    };
    const auto squares = [](Value x) { return reshape(sum(x * x, sequence(0, x.rank())), {1}); };
    on_quantized_(bytes(weights, source_of(weights).dtype()),
                  bytes(groups.codes, DType::U8) + bytes(groups.scales, groups.format.scale_type),
                  concat({squares(groups.reals() - reals), squares(reals)}, 0));
    return groups;
  }

  static bool takes(Value weights) {
    return is_large_weight(weights) || block_weights_of(behind_views(weights));
  }

  std::optional<Value> multiply(Value lhs, Value rhs, const prim::Contract& contract) const {
    const Shape rows = part(lhs.shape(), 0, lhs.rank() - contract.reduce_rank);
    const Sym depth = product(part(lhs.shape(), rows.size()));
    if (lhs.node().is_fixed == rhs.node().is_fixed || lhs.dtype() != DType::F32 ||
        product(part(rows, 0, contract.batch_rank)) != 1 || !provably_le(kGroupSize, depth) ||
        !takes(lhs.node().is_fixed ? lhs : rhs))
      return std::nullopt;
    if (lhs.node().is_fixed)
      return with_operands_swapped(
          lhs, rhs, contract,
          [&](Value a, Value b, const prim::Contract& same) { return *multiply(a, b, same); });

    const Shape columns = part(rhs.shape(), contract.batch_rank + contract.reduce_rank);
    Value matrix = transpose(reshape(rhs, {depth, product(columns)}), {1, 0});
    std::optional<BlockWeights> weights = block_weights_of(matrix);
    const bool stays = weights && weights->format.bits <= format_.bits &&
                       has_grouped_kernel(weights->format.group_size);
    if (!stays && is_large_weight(rhs)) {
      weights = quantized(matrix);
      matrix = dequantize_blocks(*weights, depth);
    }
    if (lhs.node().as<composites::RoundToBytes>()) lhs = lhs.node().operands[0];
    lhs = reshape(lhs, joined(rows, Shape{depth}));
    if (weights) lhs = round_to_bytes(lhs, weights->format.group_size);
    return reshape(matmul(lhs, transpose(matrix, {1, 0})), joined(rows, columns));
  }

  /// Takes whole rows of a matrix, as an embedding does.
  std::optional<Value> look_up(const prim::Gather& gather, const Values& in) const {
    if (!format_.takes_tables || !is_large_weight(in[0]) || in[0].rank() != 2 || in.size() != 2 ||
        in[1].rank() == 0 || in[1].node().is_fixed || !provably_le(kGroupSize, in[0].dim(1)) ||
        in[1].dim(-1) != in[0].dim(1))
      return std::nullopt;
    const Sym column = index_variables(in[1].shape()).back();
    const auto* spread = in[1].node().as<prim::View>();
    if (gather.index[1] != column || !spread || spread->fill ||
        std::ranges::any_of(spread->index, [&](const Sym& x) { return depends_on(x, column); }))
      return std::nullopt;

    const Value positions = squeeze(slice(in[1], -1, 0, 1), {-1});
    return cast(dequantize_blocks(quantized(in[0]).taken(positions, 0), in[0].dim(1)),
                in[0].dtype());
  }

  const GroupFormat& format_;
  ChooseBits bits_;
  OnQuantized on_quantized_;
  std::unordered_set<const Node*> parameters_;
};

/// The input that weights come from, or -1.
int input_behind(Value weights) {
  const auto* input = source_of(weights).node().as<prim::Input>();
  return input ? input->position : -1;
}

/// The bits of each input that is quantised. A first pass finds out which those are.
std::map<int, int> bits_of_inputs(const Graph& graph, const GroupFormat& format) {
  std::map<int, WeightUse> uses;
  int last = -1;
  const auto note = [&](Value weights) {
    int64_t& elements = uses[last = input_behind(weights)].elements;
    elements = std::min(elements + product(weights.shape()).constant_term(),
                        product(source_of(weights).shape()).constant_term());
    return format.bits;
  };
  rebuild(graph, Quantizer(graph, {format.bits, false}, note, {}));
  if (uses.empty()) return {};
  uses[last].is_exposed = true;
  for (const Node& node : graph.nodes()) {
    if (node.as<prim::Gather>() && uses.contains(input_behind(node.operands[0])))
      uses[input_behind(node.operands[0])].is_exposed = true;
  }
  const std::vector<int> bits =
      allocate_bits(transformed(uses, [](const auto& x) { return x.second; }));
  std::map<int, int> of_inputs;
  for (const auto& [input, use] : uses) of_inputs.emplace(input, bits[of_inputs.size()]);
  of_inputs.erase(-1);
  return of_inputs;
}

}  // namespace

std::unique_ptr<Graph> quantize_weights(const Graph& graph, const GroupFormat& format,
                                        const OnQuantized& on_quantized) {
  const std::map<int, int> chosen =
      format.bits < 8 ? bits_of_inputs(graph, format) : std::map<int, int>();
  const auto bits = [&](Value weights) {
    const auto found = chosen.find(input_behind(weights));
    return found == chosen.end() ? format.bits : found->second;
  };
  return rebuild(graph, Quantizer(graph, format, bits, on_quantized));
}

}  // namespace ingot
