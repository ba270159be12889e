// A product of quantised operands, with zero points y and z and scales that stay the same along k:
//
//   sum of (a - y) * (b - z)  =  sum of a * b  -  y * sum of b  -  z * (sum of a  -  y * depth)
//
// The first sum runs on the narrow integers. The others are constant, or small.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/quantized/quantization.hpp"

#include "graph/compact.hpp"
#include "graph/static_values.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/winograd/integers.hpp"
#include "rewrite/winograd/tiling.hpp"

namespace ingot {
namespace {

/// So many products of differences of bytes fit an int32.
constexpr int64_t kDeepestExactSum = 1 << 15;

/// The value of all its elements, if they are known to have one.
std::optional<Scalar> uniform_value(Value x) {
  const std::optional<Tensor> tensor =
      behind_views(x).node().is_constant ? StaticValues().tensor(behind_views(x)) : std::nullopt;
  if (!tensor || tensor->size() == 0) return std::nullopt;
  for (int64_t i = 1; i < tensor->size(); ++i) {
    if (get_element(*tensor, i) != get_element(*tensor, 0)) return std::nullopt;
  }
  return get_element(*tensor, 0);
}

/// The same numbers, stored as `type`.
Affine stored_as(Affine x, DType type) {
  if (size_of(type) > 1) {
    return {map({x.stored, x.zero_point},
                [&](const Exprs& e) { return cast(e[0], type) - cast(e[1], type); }),
            full(x.stored.graph(), x.stored.shape(), {type, 0}), x.scale};
  }
  if (x.stored.dtype() == type) return x;
  // Flipping the top bit moves a byte by 128, from one type's range to the other's.
  const auto flipped = [&](Value bytes) {
    return map(bytes, [&](Expr e) { return bitcast(bitcast(e, DType::U8) ^ 0x80, type); });
  };
  return {flipped(x.stored), broadcast_to(flipped(compact(x.zero_point)), x.stored.shape()),
          x.scale};
}

/// Follows views back to a dequantisation of bytes, and applies them to its parts instead.
std::optional<Affine> as_affine(Value x, DType type) {
  const Node& node = x.node();
  if (is_affine(node)) {
    const Affine parts = affine_parts(node);
    if (!is_byte(parts.stored.dtype()) || parts.zero_point.dtype() != parts.stored.dtype())
      return std::nullopt;
    return stored_as(parts, type);
  }
  const auto* outer = node.as<prim::View>();
  const std::optional<Affine> inner = outer ? as_affine(node.operands[0], type) : std::nullopt;
  if (!inner) return std::nullopt;
  const auto seen = [&](Value part, std::optional<Scalar> fill = std::nullopt) {
    return part ? view(part, outer->shape, [&](const Index&) { return outer->index; }, fill) : part;
  };
  if (!outer->fill) return Affine{seen(inner->stored), seen(inner->zero_point), seen(inner->scale)};

  // Padding with 0 is padding with the zero point.
  const auto is_single = [](Value part) { return !part || product(compact(part).shape()) == 1; };
  if (outer->fill->to_double() != 0 || !is_single(inner->zero_point) || !is_single(inner->scale))
    return std::nullopt;
  const auto spread = [&](Value part) {
    return part ? broadcast_to(reshape(compact(part), {}), outer->shape) : part;
  };
  const Value zero = spread(inner->zero_point);
  const std::optional<Scalar> known = uniform_value(zero);
  const Value padded = seen(inner->stored, known.value_or(Scalar(type, 0)));
  if (known) return Affine{padded, zero, spread(inner->scale)};
  const Value inside =
      seen(full(x.graph(), inner->stored.shape(), {DType::Bool, true}), Scalar(DType::Bool, false));
  return Affine{where(inside, padded, zero), zero, spread(inner->scale)};
}

/// One operand of the product.
class Factor {
 public:
  /// The result lacks its `reduced` axes, and has the `others` besides.
  Factor(Affine parts, Axes reduced, Axes others)
      : parts_(parts), reduced_(std::move(reduced)), others_(std::move(others)) {}

  Value stored() const { return parts_.stored; }
  bool has_zero_point() const {
    return uniform_value(parts_.zero_point) != Scalar(stored().dtype(), 0);
  }
  Value zero_point() const { return cast(along_result(parts_.zero_point), DType::I32); }
  Value scale() const { return widen(along_result(parts_.scale)); }

  bool is_same_along_sum() const {
    return std::ranges::all_of(Values{parts_.zero_point, parts_.scale}, [&](Value x) {
      return !x || product(picked(compact(x).shape(), reduced_)) == 1;
    });
  }

  /// In place of this operand, they sum the other.
  Value ones(int batch_rank) const {
    Shape shape = stored().shape();
    for (int axis = batch_rank; axis < shape.size(); ++axis) {
      if (!contains(reduced_, axis)) shape[axis] = 1;
    }
    return full(stored().graph(), shape, {stored().dtype(), 1});
  }

 private:
  Value along_result(Value x) const { return unsqueeze(squeeze(compact(x), reduced_), others_); }

  Affine parts_;
  Axes reduced_;
  Axes others_;
};

std::optional<Value> as_integer_product(prim::Contract contract, const Values& in, DType lhs_type,
                                        DType rhs_type) {
  const int rows_end = in[0].rank() - contract.reduce_rank;
  const int columns_begin = contract.batch_rank + contract.reduce_rank;
  const Sym depth = product(part(in[0].shape(), rows_end));
  const bool is_real = in[0].dtype() == DType::F32;
  if (!std::ranges::all_of(in, [](Value x) { return is_affine(behind_views(x).node()); }) ||
      (is_real ? !provably_le(depth, kDeepestExactSum) : in[0].dtype() != DType::I32)) {
    return std::nullopt;
  }
  const std::optional<Affine> lhs = as_affine(in[0], lhs_type);
  const std::optional<Affine> rhs = as_affine(in[1], rhs_type);
  if (!lhs || !rhs) return std::nullopt;
  const Factor a(*lhs, sequence(rows_end, in[0].rank()),
                 sequence(rows_end, rows_end + in[1].rank() - columns_begin));
  const Factor b(*rhs, sequence(contract.batch_rank, columns_begin),
                 sequence(contract.batch_rank, rows_end));
  if (!a.is_same_along_sum() || !b.is_same_along_sum()) return std::nullopt;

  Graph& graph = in[0].graph();
  contract.widens = true;
  const auto multiply = [&](Value x, Value y) { return Value(&graph.add(contract, {x, y}), 0); };
  Value sums = multiply(a.stored(), b.stored());
  if (a.has_zero_point())
    sums = sums - a.zero_point() * folded(multiply(a.ones(contract.batch_rank), b.stored()));
  if (b.has_zero_point()) {
    const Value centred = folded(multiply(a.stored(), b.ones(contract.batch_rank))) -
                          a.zero_point() * cast(dim_value(graph, depth), DType::I32);
    sums = sums - b.zero_point() * centred;
  }
  return is_real ? cast(sums, DType::F32) * (a.scale() * b.scale()) : sums;
}

/// A core that multiplies int16 has bits to spare for Winograd's transforms.
std::optional<Value> by_winograd(const Node& node, const Values& in, const WinogradTile& tile) {
  const auto& convolution = *node.as<composites::Convolution>();
  const bool is_real = in[0].dtype() == DType::F32;
  if (convolution.groups != 1 || !in[1].node().is_constant || in[0].dim(1) != in[1].dim(1) ||
      (!is_real && in[0].dtype() != DType::I32) || product(in[1].shape()) == 0 ||
      !std::ranges::all_of(in, [](Value x) { return is_affine(x.node()); }) ||
      std::ranges::none_of(convolution.window, winograd::can_transform))
    return std::nullopt;
  const int side = tile(node);
  const std::optional<Affine> image = side > 1 ? as_affine(in[0], DType::I16) : std::nullopt;
  const std::optional<Affine> weights = image ? as_affine(in[1], DType::I16) : std::nullopt;
  if (!weights) return std::nullopt;
  if (is_real && (product(compact_shape(image->scale)) != 1 ||
                  product(part(compact_shape(weights->scale), 1)) != 1))
    return std::nullopt;

  const std::optional<Value> sums =
      winograd::convolve_integers(image->stored, StaticValues().tensor(weights->stored).value(),
                                  convolution.window, node.types[0].shape, side);
  if (!sums || !is_real) return sums;
  const Value of_outputs = squeeze(compact(weights->scale), {1});
  return cast(*sums, DType::F32) * (widen(compact(image->scale)) * widen(of_outputs));
}

bool is_int32_step(const Node& node, ScalarOp op) {
  const auto* map = node.as<prim::Map>();
  return map && node.types[0].dtype == DType::I32 && map->function.steps.size() == 1 &&
         map->function.steps[0].op == op && map->function.steps[0].operands == std::vector{0, 1};
}

/// (sums - correction) + bias, as sums + (bias - correction): one constant where there were two.
std::optional<Value> merge_bias(Value corrected, Value bias) {
  const auto* outer = corrected.node().as<prim::View>();
  const Node& difference = outer ? corrected.node().operands[0].node() : corrected.node();
  if ((outer && (outer->fill || outer->stored)) || !is_int32_step(difference, ScalarOp::Sub) ||
      !difference.operands[1].node().is_constant || !bias.node().is_constant)
    return std::nullopt;
  const auto seen = [&](Value x) {
    return outer ? view(x, outer->shape, [&](const Index&) { return outer->index; }) : x;
  };
  const Value correction = compact(seen(difference.operands[1]));
  if (!correction.node().is_constant) return std::nullopt;
  return seen(difference.operands[0]) + (compact(bias) - correction);
}

}  // namespace

std::unique_ptr<Graph> use_integer_products(const Graph& graph, DType lhs_type, DType rhs_type,
                                            const WinogradTile& tile) {
  const Rule rule = [&](Graph& target, const Node& node,
                        const Values& in) -> std::optional<Values> {
    if (tile && node.as<composites::Convolution>()) {
      if (const std::optional<Value> result = by_winograd(node, in, tile)) return Values{*result};
    }
    if (node.as<composites::Convolution>() || node.as<composites::IntegerProduct>())
      return decompose(node, target, in, rule);
    if (const auto sum =
            is_int32_step(node, ScalarOp::Add) ? merge_bias(in[0], in[1]) : std::nullopt)
      return Values{*sum};
    const auto* contract = node.as<prim::Contract>();
    if (!contract || contract->is_absorbed()) return std::nullopt;
    const std::optional<Value> result = as_integer_product(*contract, in, lhs_type, rhs_type);
    return result ? std::optional(Values{*result}) : std::nullopt;
  };
  return rebuild(graph, rule);
}

}  // namespace ingot
