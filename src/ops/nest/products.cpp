#include "ops/nest/products.hpp"

#include "base/vectors.hpp"
#include "graph/compact.hpp"

namespace ingot {
namespace {

std::optional<std::pair<Value, Value>> factors_of(Value x) {
  const auto* map = x.node().as<prim::Map>();
  if (!map || map->function.steps.size() != 1 || map->function.steps[0].op != ScalarOp::Mul)
    return std::nullopt;
  const Values in = picked(x.node().operands, map->function.steps[0].operands);
  return std::pair(compact(in[0]), compact(in[1]));
}

bool is_in_memory(Value x) { return x.node().is_fixed || !x.node().as<prim::Map>(); }

Value as_matmul(const NestedProduct& x) {
  // The right operand is the one that is packed, and vectors run along its last axis.
  const bool swaps = x.lhs.node().is_fixed != x.rhs.node().is_fixed
                         ? x.lhs.node().is_fixed
                         : !x.m.empty() && !x.n.empty() && x.m.back() > x.n.back();
  const auto& [lhs, rhs, batch, m, n, k] = swaps ? x.swapped() : x;
  return x.in_nest(contract(only_axes(lhs, joined(batch, m, k)),
                            only_axes(rhs, joined(batch, k, n)), batch.size(), k.size()),
                   joined(batch, m, n));
}

}  // namespace

Shape NestedProduct::extents(const Axes& axes) const {
  return transformed(axes, [&](int axis) { return extent(axis); });
}

Value NestedProduct::in_nest(Value x, const Axes& axes) const {
  Shape shape(lhs.rank(), 1);
  for (const int axis : axes) shape[axis] = extent(axis);
  return view(x, shape, [&](const Index& i) { return picked(i, axes); });
}

Value only_axes(Value x, const Axes& axes) {
  return view(x, picked(x.shape(), axes), [&](const Index& i) {
    Index index(x.rank());
    for (size_t position = 0; const int axis : axes) index[axis] = i[position++];
    return index;
  });
}

std::optional<Value> sum_of_products(Value terms, const Axes& axes) {
  const auto factors = terms.dtype() == DType::Bool ? std::nullopt : factors_of(terms);
  if (!factors || contains(terms.shape(), 0)) return std::nullopt;
  NestedProduct x{factors->first, factors->second};
  for (const auto& [scale, rest] : {std::pair(x.lhs, x.rhs), std::pair(x.rhs, x.lhs)}) {
    if (product(picked(scale.shape(), axes)) != 1 || !factors_of(rest)) continue;
    const std::optional<Value> sums = sum_of_products(rest, axes);
    if (!sums) return std::nullopt;
    // An empty sum is 0 even if the factor is infinite.
    const Sym count = product(picked(terms.shape(), axes));
    if (provably_le(1, count)) return *sums * scale;
    return *sums * where(greater(dim_value(terms.graph(), count), 0), scale,
                         scale.literal({scale.dtype(), 0}));
  }
  for (int axis = 0; axis < terms.rank(); ++axis) {
    const bool in_lhs = x.lhs.dim(axis) != 1;
    const bool in_rhs = x.rhs.dim(axis) != 1;
    if (contains(axes, axis) && !(in_lhs && in_rhs)) return std::nullopt;
    if (in_lhs || in_rhs)
      (contains(axes, axis) ? x.k : !in_rhs ? x.m : !in_lhs ? x.n : x.batch).push_back(axis);
  }
  for (const NestedProduct& either : {x, x.swapped()}) {
    if (const std::optional<Value> sums = as_convolution(either)) return sums;
  }
  // Where no element of an operand is used twice, a reduction computes it on the way.
  const bool pays = !(x.m.empty() && x.n.empty()) && (!x.n.empty() || is_in_memory(x.lhs)) &&
                    (!x.m.empty() || is_in_memory(x.rhs));
  return pays ? std::optional(as_matmul(x)) : std::nullopt;
}

}  // namespace ingot
