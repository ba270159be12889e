// Operations that visit elements in order: scans, sorts and scatters.
#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"

namespace ingot {

namespace {

/// An int32 or an int64 that is ordered as `x` is. NaN is the largest, and -0 equals 0.
Expr ordered_key(Expr x) {
  const DType type = size_of(x.dtype()) == 8 ? DType::I64 : DType::I32;
  const Expr highest = x.literal(Scalar::highest(type));
  if (x.dtype() == DType::U32 || x.dtype() == DType::U64)
    return bitcast(x, type) ^ x.literal(Scalar::lowest(type));
  if (!is_float(x.dtype())) return cast(x, type);
  const Expr magnitude = bitcast(x, type) & highest;
  return where(is_nan(x), highest, where(less(x, 0), -magnitude, magnitude));
}

}  // namespace

Value cumulative(Value x, ScalarOp op, int axis) {
  const Value rows = move_axis(widen(x), axis, -1);
  const DType type = rows.dtype();
  ScalarFunction combiner =
      trace({type, type}, [&](const Exprs& both) { return Exprs{compute(op, both[0], both[1])}; });
  const Node& node =
      x.graph().add(prim::Scan{{1, std::move(combiner), {identity_of(op, type)}}}, {rows});
  return cast(move_axis({&node, 0}, -1, axis), x.dtype());
}

Value sort_order(const Values& keys, int axis, const Sym& count, const Comparison& before) {
  const Values rows =
      transformed(broadcast_together(keys), [&](Value x) { return move_axis(x, axis, -1); });
  Graph& graph = keys[0].graph();
  graph.require_le(count, rows[0].dim(-1),
                   fmt::format("can't take {} of {} elements", count, rows[0].dim(-1)));
  const auto dtypes = transformed(rows, [](Value x) { return x.dtype(); });
  ScalarFunction comparison = trace(joined(dtypes, dtypes), [&](const Exprs& both) {
    return Exprs{before(part(both, 0, dtypes.size()), part(both, dtypes.size()))};
  });
  return move_axis({&graph.add(prim::Sort{std::move(comparison), count}, rows), 0}, -1, axis);
}

Value argsort(Value x, int axis, const Sym& count, bool descending) {
  const Value keys =
      map(widen(x), [&](Expr e) { return descending ? ~ordered_key(e) : ordered_key(e); });
  return sort_order({keys}, axis, count,
                    [](const Exprs& a, const Exprs& b) { return less(a[0], b[0]); });
}

Value scatter(Value data, Value updates,
              const std::function<std::vector<GatherIndex>(const Index&)>& target,
              std::optional<ScalarOp> op) {
  if (data.dtype() != updates.dtype()) fail("can't put {} into {}", updates.type(), data.type());
  auto [index, positions] = split_index(target(index_variables(updates.shape())), updates.shape());
  ScalarFunction combiner = trace({data.dtype(), data.dtype()}, [&](const Exprs& both) {
    return Exprs{op ? compute(*op, both[0], both[1]) : both[1]};
  });
  return {&data.graph().add(prim::Scatter{std::move(index), std::move(combiner)},
                            joined(Values{data, updates}, positions)),
          0};
}

Value true_positions(Value mask) {
  Graph& graph = mask.graph();
  const Sym length = product(mask.shape());
  mask = reshape(mask, {length});
  const Value ones = cast(mask, DType::I64);
  const Value count = sum(ones, {0});
  const Sym found = bind_dim(count, "the number of elements");
  // The false ones all land in one spare place at the end.
  const Value places = where(mask, cumulative(ones, ScalarOp::Add, 0) - 1, count);
  const Value positions =
      scatter(full(graph, {found + 1}, Scalar(DType::I64, 0)), iota(graph, {length}, 0),
              [&](const Index&) { return std::vector<GatherIndex>{places}; });
  return slice(positions, 0, 0, found);
}

}  // namespace ingot
