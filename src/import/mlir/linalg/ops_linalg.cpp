// The operations of linalg that have a body, and those that only move elements.
#include "import/mlir/linalg/structured.hpp"
#include "import/mlir/standard/scalars.hpp"
#include "ops/composites.hpp"

namespace ingot::mlir {
namespace linalg {
namespace {

/// The maps alone tell which loops reduce.
Items generic_op(Op& op) {
  const Structured loops = structure(op);
  check_count("iterator types", op.attribute("iterator_types").items.size(), loops.extents.size());
  return run_body(op, loops);
}

Item index_op(Op& op) {
  const Index& counters = op.scope().points().counters;
  return value_at_points(op, counters[checked_axes({op.integer("dim")}, counters.size())[0]]);
}

Items reduce_op(Op& op) {
  const int rank = op.input(0).rank();
  std::vector<IndexMap> maps(op.count() / 2, picking(sequence(0, rank)));
  maps.resize(op.count(), picking(other_axes(op.axes("dimensions", rank), rank)));
  return run_body(op, structure(op, rank, maps));
}

/// The input's axes run along these axes of the output.
Item moved(const Op& op, const Axes& axes) {
  const int rank = op.input(1).rank();
  const Structured loops = structure(op, rank, {picking(axes), picking(sequence(0, rank))});
  check_count("inputs", loops.inputs.size(), 1);
  const LoopNest nest(op.graph(), loops.extents);
  return loops.outputs[0].write(nest, loops.inputs[0].read(nest));
}

Axes permutation_of(const Op& op, const char* key, int rank) {
  const Axes axes = op.axes(key, rank);
  if (!axes.empty()) check_count(fmt::format("numbers in {}", quote(key)), axes.size(), rank);
  return axes.empty() ? sequence(0, rank) : axes;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (int i = 0; const int axis : permutation) result[axis] = i++;
  return result;
}

Item transpose_op(Op& op) {
  return moved(op, inverse(permutation_of(op, "permutation", op.input(1).rank())));
}

Item broadcast_op(Op& op) {
  const int rank = op.input(1).rank();
  return moved(op, other_axes(op.axes("dimensions", rank), rank));
}

Item softmax_op(Op& op) {
  op.real(0);
  return softmax(op.uniform(2)[0].real, op.axis("dimension", op.input(0).rank()));
}

/// How a plain tensor's axes are cut into tiles. The packed one counts the tiles along its first
/// axes, in some order, and its last are those of a tile.
struct Tiling {
  Tiling(const Op& op, const Item& plain, const Item& packed)
      : cut(op.axes("inner_dims_pos", plain.rank())),
        order(permutation_of(op, "outer_dims_perm", plain.rank())),
        tiles(plain.rank(), 1) {
    const auto& listed = op.attribute("static_inner_tiles").items;
    int next = op.count() - std::ranges::count(listed, kDynamic, &Attribute::text);
    has_padding = next == 3;
    if (next != 2 && !has_padding) fail("it has {} operands", op.count());
    const Shape sizes = mixed_list(op, "static_inner_tiles", next);
    check_count("tiles", sizes.size(), cut.size());
    check_count("the packed axes", packed.rank(), plain.rank() + cut.size());
    for (size_t i = 0; i < cut.size(); ++i) {
      op.graph().require_le(1, sizes[i], "a tile must not be empty");
      tiles[cut[i]] = max(sizes[i], 1);
    }
    shape = joined(part(packed.shape(), 0, plain.rank()), picked(tiles, cut));
    for (int i = 0; const int axis : order) {
      const Sym covered = shape[i++] * tiles[axis];
      const std::string why = fmt::format("the tiles of {} don't fit {}", packed, plain);
      op.graph().require_le(plain.shape()[axis], covered, why);
      if (&plain == &op.input(0) && !has_padding)
        op.graph().require_le(covered, plain.shape()[axis], why);
    }
  }

  Axes cut;
  Axes order;
  /// Along each plain axis.
  Shape tiles;
  Shape shape;
  bool has_padding;
};

Item pack_op(Op& op) {
  const Tiling tiling(op, op.input(0), op.input(1));
  const auto source = [&](const Index& i) {
    Index index(tiling.order.size());
    size_t next = 0;
    for (const int axis : tiling.order) index[axis] = i[next++] * tiling.tiles[axis];
    for (const int axis : tiling.cut) index[axis] += i[next++];
    return index;
  };
  if (!tiling.has_padding)
    return each(op.input(0), [&](Value x) { return view(x, tiling.shape, source); });
  return each(op.input(0), op.scalar(2), [&](Value x, Value fill) {
    if (const std::optional<Scalar> known = filling_of(fill))
      return view(x, tiling.shape, source, known);
    const Value is_inside = view(full(op.graph(), x.shape(), {DType::Bool, true}), tiling.shape,
                                 source, Scalar(DType::Bool, false));
    return where(is_inside, view(x, tiling.shape, source, Scalar(x.dtype(), 0)), fill);
  });
}

Item unpack_op(Op& op) {
  const Tiling tiling(op, op.input(1), op.input(0));
  return each(with_shape(op.input(0), tiling.shape), [&](Value x) {
    return view(x, op.input(1).shape(), [&](const Index& i) {
      return joined(
          transformed(tiling.order, [&](int axis) { return i[axis] / tiling.tiles[axis]; }),
          transformed(tiling.cut, [&](int axis) { return i[axis] % tiling.tiles[axis]; }));
    });
  });
}

}  // namespace
}  // namespace linalg

Family linalg_operators() {
  return {
      {"linalg.broadcast", linalg::broadcast_op},
      {"linalg.generic", linalg::generic_op},
      {"linalg.index", linalg::index_op},
      {"linalg.map", [](Op& op) { return run_body(op, elementwise_structure(op)); }},
      {"linalg.pack", linalg::pack_op},
      {"linalg.reduce", linalg::reduce_op},
      {"linalg.softmax", linalg::softmax_op},
      {"linalg.transpose", linalg::transpose_op},
      {"linalg.unpack", linalg::unpack_op},
      {"tensor.pack", linalg::pack_op},
      {"tensor.unpack", linalg::unpack_op},
  };
}

}  // namespace ingot::mlir
