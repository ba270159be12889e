#include "base/vectors.hpp"
#include "graph/builder.hpp"

#include "rewrite/column_pairs.hpp"
#include "rewrite/operand_layout.hpp"
#include "rewrite/panels.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/selection.hpp"
#include "rewrite/swap.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

/// A matrix with more elements than this leaves the first-level cache.
constexpr int64_t kLargeMatrix = 1 << 14;
/// The floats in a cache line.
constexpr int kLine = 16;

/// As `through_panels`, where all of the depth is cut into groups, whatever its axes.
Value through_flat_panels(Value rhs, const Shape& batch, const Shape& depth, Panel panel) {
  const Sym groups = ceil_div(product(depth), panel.depth);
  const Value flat = reshape(rhs, joined(batch, Shape{product(depth), rhs.dim(-1)}));
  const Value grouped = reshape(extended(flat, batch.size(), groups * panel.depth),
                                joined(batch, Shape{groups, panel.depth, rhs.dim(-1)}));
  return view(through_panels(grouped, batch, {groups}, {panel.depth}, panel.width), rhs.shape(),
              [&](const Index& i) {
                const Sym k = linearize(part(i, batch.size(), i.size() - 1), depth);
                return joined(part(i, 0, batch.size()),
                              Index{k / panel.depth, k % panel.depth, i.back()});
              });
}

/// `lhs`, with its last axis extended to `size` and consecutive in memory. Where that is an axis of
/// what `lhs` views, such as an image's channels, only that is copied, if anything.
Value with_consecutive_depth(Value lhs, const Sym& size) {
  const auto* outer = lhs.node().as<prim::View>();
  const Sym k = index_variables(lhs.shape()).back();
  const auto moves = [&](const Sym& x) { return depends_on(x, k); };
  if (outer && !outer->fill && std::ranges::count_if(outer->index, moves) == 1) {
    const int axis = std::ranges::find_if(outer->index, moves) - outer->index.begin();
    const Value source = lhs.node().operands[0];
    if (outer->index[axis] == k && source.dim(axis) == lhs.dim(-1)) {
      const Value copy = stored(extended(move_axis(source, axis, -1), source.rank() - 1, size));
      return view(copy, joined(part(lhs.shape(), 0, lhs.rank() - 1), Shape{size}),
                  [&](const Index& i) {
                    return joined(part(outer->index, 0, axis), part(outer->index, axis + 1),
                                  Index{i.back()});
                  });
    }
  }
  return size == lhs.dim(-1) ? lhs : stored(extended(lhs, lhs.rank() - 1, size));
}

/// The reduced axes, cut so that the inner loop needs no division to walk a reshaped `lhs`.
Shape undivided_depth(Value lhs, int reduce_rank) {
  const auto* view = lhs.node().as<prim::View>();
  const Index variables = index_variables(lhs.shape());
  Shape depth;
  for (int axis = lhs.rank() - reduce_rank; axis < lhs.rank(); ++axis) {
    depth =
        joined(depth, digit_extents(variables[axis], lhs.dim(axis), view ? view->index : Index{}));
  }
  return depth;
}

/// Both operands as the 16-bit floats that they were widened from, or else as they are.
std::pair<Value, Value> as_halves(Value lhs, Value rhs) {
  const std::pair both(before_widening(lhs), before_widening(rhs));
  return both.first.dtype() == both.second.dtype() ? both : std::pair(lhs, rhs);
}

int64_t typical_matrix(Value x) { return estimate(x.dim(-2) * x.dim(-1)); }

/// Whether the kernel had better read a right operand where it lies. A packed copy would cost a
/// round trip through memory if it is large, and as much as the product if the rows are few.
bool stays_in_its_input(Value rhs, const Sym& rows) {
  return std::min(estimate(rhs.dim(-2)), estimate(rhs.dim(-1))) >= kLine &&
         (typical_matrix(rhs) > kLargeMatrix || provably_le(rows, kLine) || !rows.is_constant()) &&
         MatrixSource(rhs).is_dense_input();
}

/// A tile would take each step of a transposed `lhs` from another page, and those evict each other
/// from the cache. Panels of its rows keep the steps together, and are copied in whole lines.
Value with_rows_in_panels(Value lhs, int batch_rank) {
  const Value turned = move_axis(lhs, -1, -2);
  return move_axis(
      through_panels(turned, part(lhs.shape(), 0, batch_rank), {lhs.dim(-1)}, {}, kLine), -1, -2);
}

class Packer {
 public:
  /// A body's inputs are better packed once, before its loop.
  Packer(const Node& node, const ChoosePanel& choose_panel, bool is_in_body)
      : node_(node), choose_panel_(choose_panel), is_in_body_(is_in_body) {}

  Value pack(Value lhs, Value rhs, prim::Contract contract) const {
    const int batch_rank = contract.batch_rank;
    const int shared_rank = batch_rank + contract.reduce_rank;
    const int rows_end = lhs.rank() - contract.reduce_rank;
    const Shape batch = part(lhs.shape(), 0, batch_rank);
    const Shape rows = part(lhs.shape(), batch_rank, rows_end);
    const Shape columns = part(rhs.shape(), shared_rank);
    const bool has_weights = rhs.node().is_fixed || selection_of(rhs);

    if (lhs.node().is_fixed && !has_weights) {
      return with_operands_swapped(lhs, rhs, contract, std::bind_front(&Packer::pack, this));
    }

    if (!has_weights && contract.reduce_rank == 1 && columns.size() == 1 && is_float(lhs.dtype())) {
      const Panel panel = choose_panel_(node_, product(rows), columns[0]);
      if (panel.reads_inputs && rows.size() == 1 && estimate(rows[0]) >= kLine &&
          estimate(columns[0]) >= 3 * kLine && typical_matrix(lhs) > kLargeMatrix &&
          MatrixSource(lhs).is_transposed())
        lhs = with_rows_in_panels(lhs, batch_rank);
      if (panel.reads_inputs && !is_in_body_ && stays_in_its_input(rhs, product(rows)))
        return without_packing(lhs, rhs, contract, panel);
    }

    // Narrow groups would leave most of a vector empty, so each column becomes a group of its own,
    // if the channels that a vector of those reads lie close together.
    const Sym width = product(columns);
    if (batch_rank == 1 && has_weights && provably_le(2, batch[0]) && provably_le(2, width) &&
        (contract.widens
             ? lhs.dim(-1) == 1 && gathers_for_few(product(rows), width)
             : (lhs.dim(-1) == 1 || (kLine % width == 0 && provably_le(lhs.dim(-1), 2 * width))) &&
                   is_narrow(product(rows), width))) {
      const Sym count = batch[0] * width;
      const Value repeated =
          view(lhs, joined(Shape{count}, part(lhs.shape(), 1)),
               [&](const Index& i) { return joined(Index{i[0] / width}, part(i, 1)); });
      const Value single = reshape(swap_axes(rhs, 1, shared_rank, rhs.rank()),
                                   joined(Shape{count}, part(rhs.shape(), 1, shared_rank)));
      const Value results = reshape(pack(repeated, single, contract), joined(batch, columns, rows));
      return swap_axes(results, 1, 1 + columns.size(), results.rank());
    }

    // With one column, as in a depthwise convolution, vectors run along the batch instead.
    if (product(columns) == 1 && has_weights) {
      const Value batch_last = stored(swap_axes(rhs, 0, batch_rank, rhs.rank()));
      rhs = swap_axes(batch_last, 0, rhs.rank() - batch_rank, rhs.rank());
    }
    // Packing at run time pays only if each element is then used more than once.
    const bool is_empty = product(lhs.shape()) == 0 || product(columns) == 0;
    const bool is_used_once = product(rows) == 1 && !has_weights &&
                              !choose_panel_(node_, 1, product(columns)).is_reproducible;
    if (product(columns) == 1 || is_used_once || is_empty) {
      return {&lhs.graph().add(contract, {lhs, rhs}), 0};
    }

    Shape depth = undivided_depth(lhs, contract.reduce_rank);
    // With one channel, the groups of an integer product then run along the window.
    if (contract.widens) std::erase(depth, 1);
    if (depth.empty()) depth = {1};
    lhs = reshape(lhs, joined(batch, rows, depth));
    rhs = reshape(rhs, joined(batch, depth, Shape{product(columns)}));
    const Panel panel = choose_panel_(node_, product(rows), product(columns));
    if (panel.is_tiled) std::tie(lhs, rhs) = as_halves(lhs, rhs);
    if (has_weights && may_have_few_rows(product(rows))) {
      rhs = before_widening(rhs, DType::BF16);
      if (panel.widens_float16) rhs = before_widening(rhs, DType::F16);
    }
    if (panel.is_tiled) {
      contract.form = prim::Contract::Tiled();
      contract.reduce_rank = depth.size();
      return reshape({&lhs.graph().add(contract, {lhs, rhs}), 0}, joined(batch, rows, columns));
    }
    contract.form = prim::Contract::Packed{panel.width, panel.depth};

    // Narrow integers are multiplied in groups that fill an int32.
    Shape group;
    if (contract.widens && panel.depth == 0) {
      group = {size_of(DType::I32) / size_of(lhs.dtype())};
      depth.back() = ceil_div(depth.back(), group[0]);
      const Sym size = depth.back() * group[0];
      lhs = reshape(with_consecutive_depth(lhs, size), joined(batch, rows, depth, group));
      rhs = reshape(extended(rhs, rhs.rank() - 2, size),
                    joined(batch, depth, group, Shape{product(columns)}));
    }
    contract.reduce_rank = depth.size() + group.size();
    if (panel.takes_pairs) {
      const std::optional<Value> in_pairs = with_folded_columns(rhs, depth);
      contract.is_folded = in_pairs.has_value();
      rhs = through_column_pairs(in_pairs.value_or(rhs), batch, depth, panel.width);
    } else {
      rhs = panel.depth == 0 ? through_panels(rhs, batch, depth, group, panel.width)
                             : through_flat_panels(rhs, batch, depth, panel);
    }
    const Node& packed = lhs.graph().add(contract, {lhs, rhs});
    return reshape({&packed, 0}, joined(batch, rows, columns));
  }

 private:
  bool is_narrow(const Sym& rows, const Sym& columns) const {
    const Panel panel = choose_panel_(node_, rows, columns);
    return provably_le(2 * columns, panel.is_reproducible ? kLine / 2 : panel.width);
  }

  /// Whether the kernel would gather each row for too few columns to pay for that.
  bool gathers_for_few(const Sym& rows, const Sym& columns) const {
    constexpr int kFew = 8;
    return provably_le(columns, kFew) && choose_panel_(node_, rows, columns).depth != 0;
  }

  static Value without_packing(Value lhs, Value rhs, prim::Contract contract, const Panel& panel) {
    // The kernel walks the depth as one axis, and with few rows it does so in vectors.
    if (undivided_depth(lhs, 1).size() > 1 ||
        (lhs.rank() > 1 && provably_le(lhs.dim(-2), kLine) && MatrixSource(lhs).is_transposed()))
      lhs = stored(lhs);
    rhs = MatrixSource(rhs).cast_last();
    if (panel.widens_float16) rhs = before_widening(rhs, DType::F16);
    contract.form = prim::Contract::Packed{0};
    return {&lhs.graph().add(contract, {lhs, rhs}), 0};
  }

  const Node& node_;
  const ChoosePanel& choose_panel_;
  bool is_in_body_;
};

}  // namespace

std::unique_ptr<Graph> pack_operands(const Graph& graph, const ChoosePanel& choose_panel) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* contract = node.as<prim::Contract>();
    if (!contract || contract->packed() || contract->is_tiled() || contract->is_absorbed())
      return std::nullopt;
    return Values{Packer(node, choose_panel, node.graph != &graph).pack(in[0], in[1], *contract)};
  });
}

}  // namespace ingot
