#include "rewrite/quantize_weights.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"
#include "ops/grouped_product.hpp"
#include "rewrite/panels.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/swap.hpp"

namespace ingot {
namespace {

constexpr int kBytesInDot = 4;

/// The last axis as two: the groups, and the elements of each. The last group is padded.
Value in_groups(Value x) {
  const Sym groups = ceil_div(x.dim(-1), kGroupSize);
  return reshape(extended(x, x.rank() - 1, groups * kGroupSize),
                 joined(part(x.shape(), 0, x.rank() - 1), Shape{groups, kGroupSize}));
}

Value reciprocal_or_zero(Value x) { return where(equal(x, 0), 0, 1 / x); }

/// Rounds what is known to fit. Adding this power of two leaves the integer in the low bits.
Expr nearest(Expr x, DType integer) { return cast(bitcast(x + 0x1.8p23, DType::I32), integer); }

/// Along the last axis. With the sign as their lowest bit, floats sort by magnitude.
Value furthest_from_zero(Value x) {
  const auto rotated = [](Expr bits, int left) { return bits << left | bits >> (32 - left); };
  const Value keys = map(x, [&](Expr e) { return rotated(bitcast(e, DType::U32), 1); });
  return map(reduce(keys, ScalarOp::Max, {-1}),
             [&](Expr e) { return bitcast(rotated(e, 31), DType::F32); });
}

/// Of a tensor of weights whose sums run along its last axis.
struct WeightGroups {
  WeightGroups(Value weights, const GroupFormat& format)
      : reals(in_groups(cast(weights, DType::F32))),
        half(1 << (format.bits - 1)),
        zero(format.bits == 8 && format.codes == DType::I8 ? 0 : half) {
    // The element of the largest magnitude gets the lowest code, which has no opposite.
    scales = cast(furthest_from_zero(reals) / -half, DType::BF16);
    const Value factors = unsqueeze(reciprocal_or_zero(widen(scales)), {-1});
    const auto codes_from = [&](int first, int count) {
      return map({slice(reals, -1, first, count), factors}, [&](const Exprs& e) {
        return nearest(minimum(maximum(e[0] * e[1], -half), half - 1), format.codes) + zero;
      });
    };
    constexpr int kPairs = kGroupSize / 2;
    codes = stored(format.bits == 8 * size_of(format.codes)
                       ? codes_from(0, kGroupSize)
                       : codes_from(0, kPairs) | codes_from(kPairs, kPairs) << format.bits);
  }

  /// What some of the codes stand for.
  Value restored(Value some_codes, Value their_scales) const {
    return (cast(single_codes(some_codes, -1), DType::F32) - zero) *
           unsqueeze(widen(their_scales), {-1});
  }

  Value reals;
  int half;
  /// The code of 0.
  int zero;
  Value scales;
  Value codes;
};

bool is_large_weight(Value x) {
  return x.node().is_fixed && !x.node().is_constant && is_float(x.dtype()) &&
         size_of(x.dtype()) <= 4 && provably_le(kFewestQuantizedElements, product(x.shape()));
}

class Quantizer {
 public:
  Quantizer(const GroupFormat& format, const OnQuantized& on_quantized)
      : format_(format), on_quantized_(on_quantized) {}

  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) const {
    if (node.as<composites::Convolution>()) return decompose(node, target, in, *this);
    const auto* contract = node.as<prim::Contract>();
    const auto* gather = node.as<prim::Gather>();
    const std::optional<Value> result = contract ? multiply(in[0], in[1], *contract)
                                        : gather ? look_up(*gather, in)
                                                 : std::nullopt;
    return result ? std::optional(Values{*result}) : std::nullopt;
  }

 private:
  WeightGroups quantized(Value weights) const {
    const WeightGroups groups(weights, format_);
    if (!on_quantized_) return groups;
    Value source = weights;
    while (!source.node().operands.empty()) source = source.node().operands[0];
    const auto bytes = [](Value x, DType type) {
      return product(x.shape()).constant_term() * size_of(type);
    };
    const auto squares = [](Value x) { return reshape(sum(x * x, sequence(0, x.rank())), {1}); };
    on_quantized_(bytes(weights, source.dtype()),
                  bytes(groups.codes, format_.codes) + bytes(groups.scales, DType::BF16),
                  concat({squares(groups.restored(groups.codes, groups.scales) - groups.reals),
                          squares(groups.reals)},
                         0));
    return groups;
  }

  std::optional<Value> multiply(Value lhs, Value rhs, const prim::Contract& contract) const {
    const Shape rows = part(lhs.shape(), 0, lhs.rank() - contract.reduce_rank);
    const Sym depth = product(part(lhs.shape(), rows.size()));
    if (lhs.node().is_fixed == rhs.node().is_fixed || lhs.dtype() != DType::F32 ||
        product(part(rows, 0, contract.batch_rank)) != 1 || !provably_le(kGroupSize, depth) ||
        !is_large_weight(lhs.node().is_fixed ? lhs : rhs))
      return std::nullopt;
    if (lhs.node().is_fixed)
      return with_operands_swapped(
          lhs, rhs, contract,
          [&](Value a, Value b, const prim::Contract& same) { return *multiply(a, b, same); });

    const Shape columns = part(rhs.shape(), contract.batch_rank + contract.reduce_rank);
    const WeightGroups weights =
        quantized(transpose(reshape(rhs, {depth, product(columns)}), {1, 0}));
    const Shape codes = weights.codes.shape();
    const int64_t in_dot = kBytesInDot / size_of(format_.codes);
    const Shape steps{codes[1], codes[2] / in_dot};
    const Value by_step =
        reshape(move_axis(weights.codes, 0, -1), joined(steps, Shape{in_dot, codes[0]}));

    const Value reals = in_groups(reshape(lhs, joined(rows, Shape{depth})));
    const Value scales = stored(reduce(abs(reals), ScalarOp::Max, {-1}) / INT8_MAX);
    const Value bytes =
        stored(map({reals, unsqueeze(reciprocal_or_zero(scales), {-1})}, [&](const Exprs& e) {
          return nearest(e[0] * e[1], format_.codes == DType::I16 ? DType::I16 : DType::I8);
        }));
    const Value starts = weights.zero == 0 ? full(lhs.graph(), scales.shape(), {DType::I32, 0})
                                           : sum(cast(bytes, DType::I32), {-1}) * -weights.zero;

    const int width = format_.panel_width;
    const Value sums = grouped_product(
        {bytes, scales, stored(starts),
         reshape(through_panels(by_step, {}, steps, {in_dot}, width),
                 {codes[1], codes[2], codes[0]}),
         through_panels(transpose(weights.scales, {1, 0}), {}, {codes[1]}, {}, width)},
        width);
    return reshape(sums, joined(rows, columns));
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

    const WeightGroups table = quantized(in[0]);
    const Value positions = squeeze(slice(in[1], -1, 0, 1), {-1});
    const Value rows =
        table.restored(take(table.codes, positions, 0), take(table.scales, positions, 0));
    return cast(view(rows, in[1].shape(),
                     [](const Index& i) {
                       return joined(part(i, 0, i.size() - 1),
                                     Index{i.back() / kGroupSize, i.back() % kGroupSize});
                     }),
                in[0].dtype());
  }

  const GroupFormat& format_;
  const OnQuantized& on_quantized_;
};

}  // namespace

std::unique_ptr<Graph> quantize_weights(const Graph& graph, const GroupFormat& format,
                                        const OnQuantized& on_quantized) {
  return rebuild(graph, Quantizer(format, on_quantized));
}

}  // namespace ingot
