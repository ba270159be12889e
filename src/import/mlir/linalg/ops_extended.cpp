// The operations that IREE adds to linalg, and writes for an argmax, a scan, a scatter or a sort.
#include "import/mlir/linalg/recurrences.hpp"
#include "import/mlir/linalg/structured.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace extended {
namespace {

/// It has two arguments, and yields one value.
const Region& binary_region(const Op& op) {
  const Region& region = op.region(0);
  if (region.arguments.size() != 2 || region.operations.empty() ||
      region.operations.back().name != "iree_linalg_ext.yield" ||
      region.operations.back().operands.size() != 1)
    fail("its region must take two values, and yield one");
  return region;
}

/// What the region does to two elements of this type.
ScalarOp combiner_of(const Op& op, DType type) {
  const Region& region = binary_region(op);
  const std::optional<Fold> fold = Recurrences(region, 1).fold(0);
  const std::optional<ScalarOp> found = fold ? combiner_named(fold->combiner) : std::nullopt;
  if (!fold || !found || fold->term != region.arguments[0].first ||
      fold->combiner.ends_with("ui") || fold->combiner.ends_with("numf") ||
      (type == DType::Bool && found != ScalarOp::And && found != ScalarOp::Or))
    fail("its region must be a sum, a product, a minimum or a maximum");
  return *found;
}

/// It is the generic operation whose body keeps the element that wins the region's comparison.
Items arg_compare_op(Op& op) {
  const int input_count = op.input(1).rank() == op.input(0).rank() ? 2 : 1;
  const bool has_base = input_count == 1 && op.count() == 4;
  check_count("operands", op.count(), input_count + 2 + has_base);
  const int rank = op.input(0).rank();
  const int axis = op.axis("dimension", rank);

  Operation generic = op.syntax();
  generic.regions = {binary_region(op)};
  Region& body = generic.regions[0];
  const std::string element = body.arguments[0].first;
  const std::string best = body.arguments[1].first;
  const std::string wins = body.operations.back().operands[0];
  const Type implied{Type::Kind::Implied};
  const auto select = [&](const char* result, const std::string& a, const std::string& b) {
    return Operation{generic.place, "arith.select", {result}, {wins, a, b}, {}, {}, {}, {implied}};
  };
  body.arguments = {
      body.arguments[0], {"%.at", implied}, body.arguments[1], {"%.best_at", implied}};
  body.operations.back() = select("%.next", element, best);
  body.operations.push_back(select("%.next_at", "%.at", "%.best_at"));
  body.operations.push_back({generic.place, "linalg.yield", {}, {"%.next", "%.next_at"}});

  const Shape& shape = op.input(0).shape();
  Value positions = input_count == 2 ? op.real(1) : iota(op.graph(), shape, axis);
  if (has_base) positions = positions + cast(op.scalar(3).real, DType::I64);
  generic.operands.resize(4);
  const Op loops(op.scope(), generic,
                 {op.input(0), cast(positions, op.real(input_count + 1).dtype()),
                  op.input(input_count), op.input(input_count + 1)});
  const IndexMap all = picking(sequence(0, rank));
  const IndexMap kept = picking(other_axes({axis}, rank));
  return run_body(loops, structure(loops, rank, {all, all, kept, kept}));
}

/// An exclusive scan starts from the accumulator. Either leaves its last result there.
Items scan_op(Op& op) {
  check_count("operands", op.count(), 3);
  Value x = op.real(0);
  const int axis = op.axis("dimension", x.rank());
  const Sym length = x.dim(axis);
  op.graph().require_le(1, length, "a scan must not be empty");
  if (op.attribute("inclusive").text != "true") {
    const Item start = with_shape(op.real(2), picked(x.shape(), other_axes({axis}, x.rank())));
    x = concat({unsqueeze(start.real, {axis}), slice(x, axis, 0, max(length - 1, 0))}, axis);
  }
  const Value all = cumulative(x, combiner_of(op, x.dtype()), axis);
  return {all, squeeze(slice(all, axis, length - 1, 1), {axis})};
}

void refuse_mask(const Op& op) {
  if (op.count() > 3) fail("a mask is not supported");
}

/// Where the elements of `slices` are in `data`. Their first axes are those of the indices, whose
/// last one may hold a position along each of the data's first axes.
auto positions_of_slices(const Op& op, Value data, Value slices) {
  const int depth = op.integers("dimension_map").size();
  const Axes axes = op.axes("dimension_map", depth);
  const int batch = slices.rank() - (data.rank() - depth);
  if (depth > data.rank() || batch < 0) fail("{} are no slices of {}", slices.type(), data.type());
  const Value indices = reshape(op.real(1), joined(part(slices.shape(), 0, batch), Shape{depth}));
  for (int axis = depth; axis < data.rank(); ++axis)
    op.graph().require_le(slices.dim(axis - depth + batch), data.dim(axis), "a slice is too large");
  std::vector<GatherIndex> chosen(depth);
  for (int i = 0; i < depth; ++i)
    chosen[axes[i]] = with_trailing_axes(squeeze(slice(indices, -1, i, 1), {-1}), slices.rank());
  return [=](const Index& i) { return joined(chosen, part(i, batch)); };
}

Item scatter_slices_op(Op& op) {
  refuse_mask(op);
  op.find("unique_indices");
  const Region& region = binary_region(op);
  const bool replaces = region.operations.back().operands[0] == region.arguments[0].first;
  return each(op.input(2), op.input(0), [&](Value data, Value updates) {
    return scatter(data, updates, positions_of_slices(op, data, updates),
                   replaces ? std::nullopt : std::optional(combiner_of(op, data.dtype())));
  });
}

Item gather_slices_op(Op& op) {
  refuse_mask(op);
  return each(op.input(0), op.input(2), [&](Value data, Value like) {
    return gather(data, like.shape(), positions_of_slices(op, data, like));
  });
}

/// Without ins, it sorts its outs. Its region may hold for equal elements or not.
Items sort_together_op(Op& op) {
  const int count = std::max<int>(op.syntax().result_types.size(), 1);
  const Values inputs = leaves_of(op.alike(0, count));
  if (inputs.size() != count) fail("its operands must not be complex");
  const int axis = op.axis("dimension", inputs[0].rank());
  Items pairs;
  for (const Value& x : inputs) pairs = joined(pairs, Items{x, x});
  const ScalarRegion region = op.scalar_region(0, pairs, nullptr);
  const auto holds = [&](const Exprs& a, const Exprs& b) {
    return region(
        transformed(sequence(0, 2 * count), [&](int i) { return (i % 2 == 0 ? a : b)[i / 2]; }))[0];
  };
  const Value order =
      sort_order(inputs, axis, inputs[0].dim(axis),
                 [&](const Exprs& a, const Exprs& b) { return holds(a, b) & ~holds(b, a); });
  return transformed(inputs, [&](Value x) { return Item(in_order(x, order, axis)); });
}

}  // namespace
}  // namespace extended

Family extended_linalg_operators() {
  return {
      {"iree_linalg_ext.arg_compare", extended::arg_compare_op},
      {"iree_linalg_ext.gather", extended::gather_slices_op},
      {"iree_linalg_ext.scan", extended::scan_op},
      {"iree_linalg_ext.scatter", extended::scatter_slices_op},
      {"iree_linalg_ext.sort", extended::sort_together_op},
  };
}

}  // namespace ingot::mlir
