// Reductions and contractions.
#include "base/check.hpp"
#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

Scalar identity_of(ScalarOp op, DType type) {
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Or: return {type, 0};
    case ScalarOp::Mul: return {type, 1};
    case ScalarOp::And: return {type, -1};
    case ScalarOp::Min: return Scalar::highest(type);
    case ScalarOp::Max: return Scalar::lowest(type);
    default: bug("not a reduction");
  }
}

Value widen(Value x) { return is_narrow_float(x.dtype()) ? cast(x, DType::F32) : x; }

Values reduce(const Values& operands, const Axes& axes, const std::vector<Scalar>& identity,
              const Combiner& combine, bool keep_dims) {
  const Values elements = broadcast_together(operands);
  const int rank = elements[0].rank();
  Axes reduced = normalize_axes(axes, rank);
  std::ranges::sort(reduced);
  const Axes order = joined(other_axes(reduced, rank), reduced);
  const auto dtypes = transformed(elements, [](Value x) { return x.dtype(); });
  ScalarFunction combiner = trace(joined(dtypes, dtypes), [&](const Exprs& both) {
    return combine(part(both, 0, dtypes.size()), part(both, dtypes.size()));
  });
  const Node& node = elements[0].graph().add(
      prim::Reduce{static_cast<int>(reduced.size()), std::move(combiner), identity},
      transformed(elements, [&](Value x) { return transpose(x, order); }));
  return transformed(node.results(),
                     [&](Value x) { return keep_dims ? unsqueeze(x, reduced) : x; });
}

Value reduce(Value x, ScalarOp op, const Axes& axes, bool keep_dims) {
  if (axes.empty()) return x;
  const Value wide = widen(x);
  const auto combine = [&](const Exprs& a, const Exprs& b) {
    return Exprs{compute(op, a[0], b[0])};
  };
  return cast(reduce({wide}, axes, {identity_of(op, wide.dtype())}, combine, keep_dims)[0],
              x.dtype());
}

Value sum(Value x, const Axes& axes, bool keep_dims) {
  return reduce(x, ScalarOp::Add, axes, keep_dims);
}

Value mean(Value x, const Axes& axes, bool keep_dims) {
  const Sym terms = product(picked(x.shape(), normalize_axes(axes, x.rank())));
  const DType wide = is_float(x.dtype())       ? widen(x).dtype()
                     : x.dtype() == DType::U64 ? DType::U64
                                               : DType::I64;
  const Value count = cast(dim_value(x.graph(), terms), wide);
  if (is_float(wide) || size_of(x.dtype()) < size_of(wide))
    return cast(sum(cast(x, wide), axes, keep_dims) / count, x.dtype());

  // No type is wider than these, so each term is divided first, and the remainders are summed
  // apart.
  const Values parts{sum(x / count, axes, keep_dims), sum(x % count, axes, keep_dims), count};
  return map(parts, [](const Exprs& e) {
    const Expr whole = e[0] + e[1] / e[2];
    const Expr rest = e[1] % e[2];
    const Expr towards_zero = where(less(whole, 0) & greater(rest, 0), whole + 1, whole);
    return where(greater(whole, 0) & less(rest, 0), whole - 1, towards_zero);
  });
}

Value arg_extreme(Value x, ScalarOp op, int axis, bool last_of_equals, bool keep_dims) {
  x = widen(x);
  const auto combine = [&](const Exprs& a, const Exprs& b) {
    const auto beats = [&](Expr p, Expr q) {
      return (op == ScalarOp::Max ? greater(p, q) : less(p, q)) | (is_nan(p) & ~is_nan(q));
    };
    const Expr wins_tie = last_of_equals ? greater(a[1], b[1]) : less(a[1], b[1]);
    const Expr keep = beats(a[0], b[0]) | (~beats(b[0], a[0]) & wins_tie);
    return Exprs{where(keep, a[0], b[0]), where(keep, a[1], b[1])};
  };
  const Scalar loses_ties(DType::I64, last_of_equals ? -1 : INT64_MAX);
  return reduce({x, iota(x.graph(), x.shape(), axis)}, {axis},
                {identity_of(op, x.dtype()), loses_ties}, combine, keep_dims)[1];
}

Value contract(Value lhs, Value rhs, int batch_rank, int reduce_rank) {
  const auto why = fmt::format("can't multiply {} by {}", lhs.type(), rhs.type());
  if (lhs.dtype() != rhs.dtype() || lhs.dtype() == DType::Bool) fail("{}", why);
  const Shape shared =
      joined(part(lhs.shape(), 0, batch_rank), part(lhs.shape(), lhs.rank() - reduce_rank));
  for (size_t axis = 0; axis < shared.size(); ++axis) {
    lhs.graph().require_equal(shared[axis], rhs.dim(axis), why);
  }
  rhs =
      view(rhs, joined(shared, part(rhs.shape(), shared.size())), [](const Index& i) { return i; });
  const Node& node =
      lhs.graph().add(prim::Contract{batch_rank, reduce_rank}, {widen(lhs), widen(rhs)});
  return cast(Value(&node, 0), lhs.dtype());
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) fail("can't multiply {} by {}", a.type(), b.type());
  if (b.rank() <= 2) return contract(a, b, 0, 1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  // A weight that the whole batch shares is then packed, or quantised, once.
  if (a.rank() == 2 && a.node().is_fixed)
    return move_axis(contract(a, move_axis(b, -2, 0), 0, 1), 0, -2);
  const Shape batch = broadcast_shapes(a.graph(), part(a.shape(), 0, a.rank() - 2),
                                       part(b.shape(), 0, b.rank() - 2));
  const auto batched = [&](Value x) {
    return broadcast_to(x, joined(batch, part(x.shape(), x.rank() - 2)));
  };
  return contract(batched(a), batched(b), batch.size(), 1);
}

}  // namespace ingot
