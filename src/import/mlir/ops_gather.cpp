// Reading and writing windows at positions that come from data. A gather moves a window so that it
// fits, and a scatter drops what falls outside.
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

/// The dimension numbers, which a gather and a scatter have under different names. "Windows" is
/// the gather's result or the scatter's updates.
class Indexing {
 public:
  Indexing(const Op& op, Value all_indices, int data_rank, const std::array<const char*, 5>& keys)
      : indices_(all_indices) {
    if (!is_integer(indices_.dtype())) fail("indices must be integers, not {}", indices_.dtype());
    vector_axis_ = checked_axes({op.integer("index_vector_dim", 0)}, indices_.rank() + 1)[0];
    indices_batch_ = op.axes(keys[3], indices_.rank());
    if (vector_axis_ == indices_.rank()) indices_ = unsqueeze(indices_, {-1});
    data_batch_ = op.axes(keys[2], data_rank);
    started = op.axes(keys[4], data_rank);
    spanned = other_axes(
        normalize_axes(joined(op.axes(keys[1], data_rank), data_batch_), data_rank), data_rank);
    rank = indices_.rank() - 1 + spanned.size();
    window_axes = op.axes(keys[0], rank);
    normalize_axes(joined(started, data_batch_), data_rank);
    normalize_axes(joined(indices_batch_, Axes{vector_axis_}), indices_.rank());
    check_count(keys[0], window_axes.size(), spanned.size());
    check_count(keys[3], indices_batch_.size(), data_batch_.size());
    op.graph().require_equal(indices_.dim(vector_axis_), std::ssize(started),
                             fmt::format("an index must have an element for each of {}", keys[4]));
  }

  /// `sizes` has one for each axis of the data.
  Shape shape_of_windows(const Shape& sizes, const Shape& data) const {
    for (size_t i = 0; i < data_batch_.size(); ++i)
      indices_.graph().require_equal(data[data_batch_[i]], indices_.dim(indices_batch_[i]),
                                     "the batching dimensions differ");
    Shape shape(rank);
    for (size_t i = 0; i < spanned.size(); ++i) shape[window_axes[i]] = sizes[spanned[i]];
    for (int axis = 0; axis < indices_.rank(); ++axis) {
      if (axis != vector_axis_) shape[place_of(axis)] = indices_.dim(axis);
    }
    return shape;
  }

  /// Where windows start along one of the `started` axes, as an int64 that broadcasts to them.
  Value start(int axis) const {
    const Value component = squeeze(
        slice(indices_, vector_axis_, std::ranges::find(started, axis) - started.begin(), 1),
        {vector_axis_});
    const Value spread = unsqueeze(component, window_axes);
    return cast(spread.dtype() == DType::U64 ? minimum(spread, INT64_MAX) : spread, DType::I64);
  }

  /// The rest of the position along an axis of the data, for an index of the windows.
  Sym offset(int axis, const Index& i) const {
    if (const auto found = std::ranges::find(spanned, axis); found != spanned.end())
      return i[window_axes[found - spanned.begin()]];
    const auto found = std::ranges::find(data_batch_, axis);
    return found == data_batch_.end() ? 0
                                      : i[place_of(indices_batch_[found - data_batch_.begin()])];
  }

  Value position(int axis, Value from, const Shape& shape) const {
    return offset(axis, index_variables(shape)) == 0
               ? from
               : from + iota(from.graph(), shape, [&](const Index& i) { return offset(axis, i); });
  }

  /// Axes of the data: those that the indices give, and those that a window runs along.
  Axes started;
  Axes spanned;
  Axes window_axes;
  int rank;

 private:
  int place_of(int axis_of_indices) const {
    return other_axes(window_axes, rank)[axis_of_indices - (axis_of_indices > vector_axis_)];
  }

  Value indices_;
  int vector_axis_;
  Axes data_batch_;
  Axes indices_batch_;
};

Item gather_op(Op& op) {
  const Item& data = op.input(0);
  const Indexing indexing(op, op.real(1), data.rank(),
                          {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                           "start_indices_batching_dims", "start_index_map"});
  const Shape sizes = op.count() > 2 ? op.sizes_of(2, data.rank())
                                     : to_shape(op.integers("slice_sizes", data.rank()));
  const Shape shape = indexing.shape_of_windows(sizes, data.shape());
  for (int axis = 0; axis < data.rank(); ++axis) {
    const Sym least = contains(indexing.spanned, axis) ? 0 : min(product(shape), 1);
    for (const Sym& margin : {sizes[axis] - least, data.shape()[axis] - sizes[axis]})
      op.graph().require_le(0, margin, fmt::format("the slice doesn't fit axis {}", axis));
  }
  const auto source = [&](const Index& i) {
    return transformed(sequence(0, data.rank()), [&](int axis) -> GatherIndex {
      const Sym last = data.shape()[axis] - sizes[axis];
      if (!contains(indexing.started, axis) || last == 0) return indexing.offset(axis, i);
      return indexing.position(
          axis, minimum(maximum(indexing.start(axis), 0), dim_value(op.graph(), last)), shape);
    });
  };
  return each(data, [&](Value x) { return gather(x, shape, source); });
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
bool stay_apart(const Indexing& indexing, const Shape& whole, const Shape& windows) {
  const Index variables = index_variables(windows);
  Index kept{0};
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (!contains(indexing.started, axis)) {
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
  const Indexing indexing(op, op.real(count), whole.size(),
                          {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                           "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"});
  check_count("the updates' axes", op.input(count + 1).rank(), indexing.rank);
  Shape sizes(whole.size());
  for (size_t i = 0; i < indexing.spanned.size(); ++i) {
    sizes[indexing.spanned[i]] = op.input(count + 1).shape()[indexing.window_axes[i]];
    op.graph().require_le(sizes[indexing.spanned[i]], whole[indexing.spanned[i]],
                          "a window is larger than the input");
  }
  const Shape shape = indexing.shape_of_windows(sizes, whole);
  const Values updates = leaves_of(
      transformed(promoted(count + 1), [&](const Item& x) { return with_shape(x, shape); }));
  const ScalarRegion combine = op.scalar_region(0, joined(data, data), &data);
  if (product(whole) == 0 || product(shape) == 0) return data;

  Values positions(whole.size());
  Value is_inside = constant(op.graph(), Scalar(DType::Bool, true));
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (contains(indexing.started, axis)) {
      positions[axis] = indexing.position(axis, indexing.start(axis), shape);
      is_inside = is_inside & greater_equal(positions[axis], 0) &
                  less(positions[axis], dim_value(op.graph(), whole[axis]));
    } else if (!contains(indexing.spanned, axis)) {
      op.graph().require_le(min(product(shape), 1), whole[axis], "the input must not be empty");
    }
  }
  const Values parts = leaves_of(data);
  if (!indexing.started.empty() && stay_apart(indexing, whole, shape)) {
    const Target inside = [&](const Index& i) {
      return transformed(sequence(0, whole.size()), [&](int axis) -> GatherIndex {
        if (!positions[axis]) return indexing.offset(axis, i);
        return where(is_inside, positions[axis], 0);
      });
    };
    return with_leaves(data, scatter_apart(parts, updates, is_inside, inside, combine));
  }
  if (!keeps_parts_apart(combine, parts.size())) {
    Value flat = dim_value(op.graph(), 0);
    for (int axis = 0; axis < whole.size(); ++axis)
      flat = flat * dim_value(op.graph(), whole[axis]) +
             (positions[axis] ? positions[axis]
                              : indexing.position(axis, dim_value(op.graph(), 0), shape));
    return with_leaves(
        data,
        scatter_flat(
            parts,
            broadcast_to(where(is_inside, flat, dim_value(op.graph(), product(whole))), shape),
            updates, combine));
  }

  const std::optional<int> spare =
      indexing.started.empty() ? std::nullopt : std::optional(std::ranges::min(indexing.started));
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
          {"stablehlo.scatter", scatter_op}};
}

}  // namespace ingot::mlir
