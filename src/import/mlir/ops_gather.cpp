// Reading and writing windows at positions that come from data. A gather moves a window so that it
// fits, and a scatter drops what falls outside.
#include "import/mlir/operators.hpp"
#include "ops/window_indexing.hpp"

namespace ingot::mlir {
namespace {

/// `keys` name the lists of DimensionNumbers, in its order.
WindowIndexing indexing_of(const Op& op, Value indices, int data_rank,
                           const std::array<const char*, 5>& keys) {
  return {indices,
          data_rank,
          {op.axes(keys[0], indices.rank() + data_rank), op.axes(keys[1], data_rank),
           op.axes(keys[2], data_rank), op.integer("index_vector_dim", 0),
           op.axes(keys[3], data_rank), op.axes(keys[4], indices.rank())}};
}

Item gather_op(Op& op) {
  const Item& data = op.input(0);
  const WindowIndexing indexing =
      indexing_of(op, op.real(1), data.rank(),
                  {"offset_dims", "collapsed_slice_dims", "start_index_map",
                   "operand_batching_dims", "start_indices_batching_dims"});
  const Shape sizes = op.count() > 2 ? op.sizes_of(2, data.rank())
                                     : to_shape(op.integers("slice_sizes", data.rank()));
  return each(data, [&](Value x) { return indexing.gather(x, sizes); });
}

/// The indices share the data's first axes, and their others take the place of one of the data's.
Item index_select_op(Op& op) {
  const Item& data = op.input(0);
  const int axis = op.axis("dim", data.rank());
  const int shared = op.axis("batch_dims", op.input(1).rank() + 1, 0);
  if (shared > axis || !is_integer(op.real(1).dtype()))
    fail("its indices must be integers, and its batch_dims must not be past its dim");
  const Shape own = part(op.input(1).shape(), shared);
  const Value indices = with_shape(op.input(1), joined(part(data.shape(), 0, shared), own)).real;
  const Shape shape = joined(part(data.shape(), 0, axis), own, part(data.shape(), axis + 1));
  const Value positions =
      with_trailing_axes(unsqueeze(indices, sequence(shared, axis)), shape.size());
  return each(data, [&](Value x) {
    return gather(x, shape, [&](const Index& i) {
      std::vector<GatherIndex> source(i.begin(), i.begin() + axis);
      source.emplace_back(positions);
      source.insert(source.end(), i.begin() + axis + own.size(), i.end());
      return source;
    });
  });
}

bool keeps_parts_apart(const ScalarRegion& combine, int count) {
  for (int result = 0; result < count; ++result) {
    for (int parameter = 0; parameter < 2 * count; ++parameter) {
      if (parameter % count != result && combine.uses(result, parameter)) return false;
    }
  }
  return true;
}

using Target = std::function<std::vector<GatherIndex>(const Index&)>;

/// Scatters part `k` alone. The data gets a spare position at the end of `axis`, for what is
/// dropped.
Value scatter_part(const Values& data, const Values& updates, int k, std::optional<int> axis,
                   const Target& target, const ScalarRegion& combine) {
  const Value x = data[k];
  Shape margins(x.rank());
  if (axis) margins[*axis] = 1;
  ScalarFunction combiner = trace({x.dtype(), x.dtype()}, [&](const Exprs& both) {
    Exprs parameters = transformed(joined(data, data),
                                   [&](Value part) { return both[0].literal({part.dtype(), 0}); });
    parameters[k] = both[0];
    parameters[data.size() + k] = both[1];
    return Exprs{combine(parameters)[k]};
  });
  auto [index, positions] =
      split_index(target(index_variables(updates[k].shape())), updates[k].shape());
  const Value spacious = pad(x, Shape(x.rank()), margins, {x.dtype(), 0});
  return view({&x.graph().add(prim::Scatter{std::move(index), std::move(combiner)},
                              joined(Values{spacious, updates[k]}, positions)),
               0},
              x.shape(), std::identity());
}

/// Whether updates stay apart even if they are moved inside the data, as those of `x.at[i].set` do.
bool stay_apart(const WindowIndexing& indexing, const Shape& whole, const Shape& windows) {
  const Index variables = index_variables(windows);
  Index kept{0};
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (!contains(indexing.started(), axis)) {
      kept.push_back(indexing.offset(axis, variables));
    } else if (!provably_le(1, whole[axis])) {
      return false;
    }
  }
  return std::ranges::all_of(variables, [&](const Sym& x) { return contains(kept, x); });
}

/// Such updates need no spare position, so they can be made in place: one that is dropped writes
/// back what it finds.
Values scatter_apart(const Values& data, const Values& updates, Value is_inside,
                     const Target& target, const ScalarRegion& combine) {
  const Values old =
      transformed(data, [&](Value x) { return gather(x, updates[0].shape(), target); });
  const Values combined = combine.map(joined(old, updates));
  return transformed(sequence(0, data.size()), [&](int k) {
    return scatter(data[k], where(is_inside, combined[k], old[k]), target);
  });
}

Items scatter_op(Op& op) {
  const int count = op.count() / 2;
  if (op.count() % 2 == 0 || count == 0)
    fail("it takes inputs, indices, and as many updates as inputs");
  const auto promoted = [&](int first) {
    return transformed(sequence(0, count), [&](int i) {
      return convert(op.alike(first, first + count)[i], op.result_type(i).element);
    });
  };
  Items data = promoted(0);
  const Shape& whole = data[0].shape();
  const WindowIndexing indexing =
      indexing_of(op, op.real(count), whole.size(),
                  {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
                   "input_batching_dims", "scatter_indices_batching_dims"});
  const Shape shape = indexing.shape_of_updates(op.input(count + 1).shape(), whole);
  const Values updates = leaves_of(
      transformed(promoted(count + 1), [&](const Item& x) { return with_shape(x, shape); }));
  const ScalarRegion combine = op.scalar_region(0, joined(data, data), &data);
  if (product(whole) == 0 || product(shape) == 0) return data;

  const auto [positions, is_inside] = indexing.targets(shape, whole);
  const Values parts = leaves_of(data);
  if (!indexing.started().empty() && stay_apart(indexing, whole, shape)) {
    const Target inside = [&](const Index& i) {
      return transformed(sequence(0, whole.size()), [&](int axis) -> GatherIndex {
        if (!positions[axis]) return indexing.offset(axis, i);
        return where(is_inside, positions[axis], 0);
      });
    };
    return with_leaves(data, scatter_apart(parts, updates, is_inside, inside, combine));
  }
  if (!keeps_parts_apart(combine, parts.size())) {
    return with_leaves(data,
                       scatter_flat(parts, indexing.flat_targets(shape, whole), updates, combine));
  }

  const std::optional<int> spare = indexing.started().empty()
                                       ? std::nullopt
                                       : std::optional(std::ranges::min(indexing.started()));
  const Target target = [&](const Index& i) {
    return transformed(sequence(0, whole.size()), [&](int axis) -> GatherIndex {
      if (!positions[axis]) return indexing.offset(axis, i);
      return where(is_inside, positions[axis],
                   dim_value(op.graph(), axis == spare ? whole[axis] : 0));
    });
  };
  return with_leaves(data, transformed(sequence(0, parts.size()), [&](int k) {
                       return scatter_part(parts, updates, k, spare, target, combine);
                     }));
}

}  // namespace

Values scatter_flat(const Values& data, Value positions, const Values& updates,
                    const ScalarRegion& combine) {
  const auto flattened = [](const Values& all) {
    return transformed(all, [](Value x) { return reshape(x, {product(x.shape())}); });
  };
  const Values rows = flattened(data);
  Values results;
  if (keeps_parts_apart(combine, data.size())) {
    const Target target = [&](const Index&) { return std::vector<GatherIndex>{positions}; };
    results = transformed(sequence(0, data.size()), [&](int k) {
      return scatter_part(rows, updates, k, 0, target, combine);
    });
  } else {
    // Each update is a pass over all the data, which only parts that depend on each other need.
    results = repeat(positions.graph(), product(positions.shape()), rows,
                     [&](Body& body, const Sym& step, const Values& now) {
                       const Values own =
                           transformed(body.capture(flattened(joined(Values{positions}, updates))),
                                       [&](Value x) { return slice(x, 0, step, 1); });
                       const Values combined = combine.map(joined(now, part(own, 1)));
                       const Value is_hit = equal(iota(body.graph(), now[0].shape(), 0), own[0]);
                       return transformed(sequence(0, now.size()), [&](int k) {
                         return where(is_hit, combined[k], now[k]);
                       });
                     });
  }
  return transformed(results, [&](Value x) { return reshape(x, data[0].shape()); });
}

Family gather_operators() {
  return {{"stablehlo.dynamic_gather", gather_op},
          {"stablehlo.gather", gather_op},
          {"stablehlo.scatter", scatter_op},
          {"stablehlo.torch_index_select", index_select_op}};
}

}  // namespace ingot::mlir
