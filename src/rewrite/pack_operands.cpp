#include "base/vectors.hpp"
#include "graph/ops.hpp"

#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// Moves the axes from `middle` up to `end` before those from `begin` up to `middle`.
Value swap_axes(Value x, int begin, int middle, int end) {
  return transpose(x, joined(sequence(0, begin), sequence(middle, end), sequence(begin, middle),
                             sequence(end, x.rank())));
}

/// `rhs` with its columns as one axis, read from panels[b..., n / width, k..., n % width].
Value through_panels(Value rhs, const Shape& batch, const Shape& depth, const Sym& columns,
                     int width) {
  const int batch_rank = batch.size();
  const int shared_rank = batch_rank + depth.size();
  const Value matrix = reshape(rhs, joined(batch, depth, Shape{columns}));
  const Value panels = stored(view(
      matrix, joined(batch, Shape{ceil_div(columns, width)}, depth, Shape{width}),
      [&](const Index& i) {
        return joined(part(i, 0, batch_rank), part(i, batch_rank + 1, shared_rank + 1),
                      Index{i[batch_rank] * width + i.back()});
      },
      Scalar(rhs.dtype(), 0)));
  return view(panels, matrix.shape(), [&](const Index& i) {
    return joined(part(i, 0, batch_rank), Index{i.back() / width}, part(i, batch_rank, shared_rank),
                  Index{i.back() % width});
  });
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

class Packer {
 public:
  explicit Packer(const PanelWidth& panel_width) : panel_width_(panel_width) {}

  Value pack(Value lhs, Value rhs, int batch_rank, int reduce_rank) const {
    const int shared_rank = batch_rank + reduce_rank;
    const int rows_end = lhs.rank() - reduce_rank;
    const Shape rows = part(lhs.shape(), batch_rank, rows_end);
    const Shape columns = part(rhs.shape(), shared_rank);
    const bool has_weights = rhs.node().is_constant;

    if (lhs.node().is_constant && !has_weights) {
      const Value swapped =
          pack(swap_axes(rhs, batch_rank, shared_rank, rhs.rank()),
               swap_axes(lhs, batch_rank, rows_end, lhs.rank()), batch_rank, reduce_rank);
      return swap_axes(swapped, batch_rank, batch_rank + columns.size(), swapped.rank());
    }

    // With one column, as in a depthwise convolution, vectors run along the batch instead.
    if (product(columns) == 1 && has_weights) {
      const Value batch_last = stored(swap_axes(rhs, 0, batch_rank, rhs.rank()));
      rhs = swap_axes(batch_last, 0, rhs.rank() - batch_rank, rhs.rank());
    }
    // Packing at run time pays only if each element is then used more than once.
    const bool is_empty = product(lhs.shape()) == 0 || product(columns) == 0;
    if (product(columns) == 1 || (product(rows) == 1 && !has_weights) || is_empty) {
      return contract(lhs, rhs, batch_rank, reduce_rank);
    }

    const Shape depth = undivided_depth(lhs, reduce_rank);
    lhs = reshape(lhs, joined(part(lhs.shape(), 0, rows_end), depth));
    const int width = panel_width_(lhs.dtype(), product(rows), product(columns));
    const Node& packed = lhs.graph().add(
        prim::Contract{batch_rank, static_cast<int>(depth.size()), width},
        {lhs,
         through_panels(rhs, part(rhs.shape(), 0, batch_rank), depth, product(columns), width)});
    return reshape({&packed, 0}, joined(part(lhs.shape(), 0, rows_end), columns));
  }

 private:
  const PanelWidth& panel_width_;
};

}  // namespace

std::unique_ptr<Graph> pack_operands(const Graph& graph, const PanelWidth& panel_width) {
  Packer packer(panel_width);
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* contract = node.as<prim::Contract>();
    if (!contract || contract->panel_width != 0) return std::nullopt;
    return Values{packer.pack(in[0], in[1], contract->batch_rank, contract->reduce_rank)};
  });
}

}  // namespace ingot
