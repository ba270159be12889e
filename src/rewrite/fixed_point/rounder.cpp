#include "rewrite/fixed_point/rounder.hpp"

#include "ops/quantized/quantization.hpp"
#include "rewrite/fixed_point/constants.hpp"

namespace ingot::fixed_point {
namespace {

/// How many of its first operands it only picks elements of. Rounding commutes with that.
size_t count_of_picked(const Node& node) {
  if (node.as<prim::Concat>()) return node.operands.size();
  const std::optional<ScalarOp> op = reduction_of(node);
  return node.as<prim::View>() || node.as<prim::Gather>() || op == ScalarOp::Max ||
         op == ScalarOp::Min;
}

}  // namespace

bool Rounder::comes_from_bytes(Value x) {
  visit_ancestors(
      x, [&](Value y) { return y.dtype() == DType::F32 && !from_bytes_.contains(y); },
      [&](Value y) {
        from_bytes_[y] = tables_.of(y) || forms_.of(y) || picks_from_bytes(y.node());
      });
  return from_bytes_[x];
}

bool Rounder::picks_from_bytes(const Node& node) {
  const Values picked = part(node.operands, 0, count_of_picked(node));
  const auto* outer = node.as<prim::View>();
  const bool adds_nan = outer && outer->fill && std::isnan(outer->fill->to_double());
  return !adds_nan && std::ranges::any_of(picked, [&](Value x) { return from_bytes_[x]; }) &&
         std::ranges::all_of(picked, [&](Value x) {
           return from_bytes_[x] || (behind_views(x).node().is_constant &&
                                     !std::isnan(largest_magnitude(behind_views(x))));
         });
}

Value Rounder::quantize(Value x, const ByteGrid& grid) {
  if (!comes_from_bytes(x) || x.node().is_constant) return grid.quantize(x);
  const Node& node = x.node();
  // A view is left out of the form, so that nothing is rounded once for each of its copies.
  if (const auto& form = node.as<prim::View>() ? std::nullopt : forms_.of(x)) {
    if (const std::optional<Value> bytes = round_to_grid(*form, grid, accuracy_)) return *bytes;
  }
  if (const auto& table = tables_.of(x); table && !node.as<prim::View>())
    return look_up(grid.quantize(table->entries), table->bytes);
  const size_t count = count_of_picked(node);
  if (count == 0) return grid.quantize(x);

  Values in = node.operands;
  for (size_t i = 0; i < count; ++i) in[i] = quantize(in[i], grid);
  if (const auto* outer = node.as<prim::View>()) {
    const auto fill = outer->fill
                          ? std::optional(Scalar(grid.type, grid.nearest(outer->fill->to_double())))
                          : std::nullopt;
    return view(in[0], outer->shape, [&](const Index&) { return outer->index; }, fill);
  }
  if (const std::optional<ScalarOp> op = reduction_of(node))
    return reduce(in[0], *op, sequence(x.rank(), in[0].rank()));
  return {&x.graph().add(node.primitive, in), 0};
}

std::optional<Value> Rounder::evaluate(Value x) {
  if (!comes_from_bytes(x) || x.node().is_constant) return x;
  if (const auto* outer = x.node().as<prim::View>()) {
    const std::optional<Value> inner = evaluate(x.node().operands[0]);
    if (!inner) return std::nullopt;
    return view(*inner, outer->shape, [&](const Index&) { return outer->index; }, outer->fill);
  }
  if (x.node().as<composites::Dequantize>()) return x;
  if (const auto& form = forms_.of(x)) return fixed_point::evaluate(*form, accuracy_).value_or(x);
  const auto& table = tables_.of(x);
  return table ? std::optional(look_up(table->entries, table->bytes)) : std::nullopt;
}

}  // namespace ingot::fixed_point
