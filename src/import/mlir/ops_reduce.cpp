// Reductions, of whole axes and of windows.
#include "base/narrow_float.hpp"
#include "import/mlir/operators.hpp"
#include "ops/sliding_windows.hpp"

namespace ingot::mlir {
namespace {

/// A reduction's operands and initial values, in the types of its results.
struct Reduction {
  explicit Reduction(const Op& op)
      : inputs(promoted(op, 0)),
        initial(promoted(op, op.count() / 2)),
        combine(op.scalar_region(0, joined(inputs, inputs), &inputs)) {
    if (initial[0].rank() != 0) fail("its initial values must have rank 0");
  }

  static Items promoted(const Op& op, int first) {
    if (op.count() == 0 || op.count() % 2 == 1) fail("it takes an initial value for each input");
    const Items own = op.alike(first, first + op.count() / 2);
    return transformed(sequence(0, own.size()),
                       [&](int i) { return convert(own[i], op.result_type(i).element); });
  }

  /// The operation of each part, if each has one of its own.
  std::optional<std::vector<ScalarOp>> operations() const {
    const auto found = transformed(sequence(0, leaves_of(inputs).size()),
                                   [&](int k) { return combine.operation_of(k); });
    return contains(found, std::nullopt)
               ? std::nullopt
               : std::optional(transformed(found, [](auto x) { return *x; }));
  }

  Items inputs;
  Items initial;
  ScalarRegion combine;
};

bool is_neutral_for(Value initial, ScalarOp op) {
  const std::optional<Tensor> known =
      initial.node().is_constant ? initial.graph().statics().tensor(initial) : std::nullopt;
  return known && get_element(*known, 0) == identity_of(op, initial.dtype());
}

/// Folds `operands` where nothing is known to be an identity: a flag tells whether an accumulator
/// holds anything yet. The results start with that flag.
Values reduce_present(Value is_present, const Values& operands, const Axes& axes,
                      const Combiner& combine) {
  const Values all = joined(Values{is_present}, operands);
  return reduce(all, axes, transformed(all, [](Value x) { return Scalar(x.dtype(), 0); }),
                [&](const Exprs& a, const Exprs& b) {
                  Exprs results{a[0] | b[0]};
                  for (size_t k = 1; const Expr& both : combine(part(a, 1), part(b, 1))) {
                    results.push_back(where(a[0], where(b[0], both, a[k]), b[k]));
                    ++k;
                  }
                  return results;
                });
}

/// The initial value counts once, whether or not it is an identity.
Items fold(const Reduction& reduction, const Items& operands, const Axes& axes) {
  const Values parts = leaves_of(operands);
  const Values initial = leaves_of(reduction.initial);
  const std::vector<int> all = sequence(0, parts.size());
  if (const auto ops = reduction.operations()) {
    return with_leaves(operands, transformed(all, [&](int k) {
                         const Value total = reduce(widen(parts[k]), (*ops)[k], axes);
                         return cast(is_neutral_for(initial[k], (*ops)[k])
                                         ? total
                                         : compute((*ops)[k], widen(initial[k]), total),
                                     parts[k].dtype());
                       }));
  }
  const Values totals = reduce_present(
      constant(parts[0].graph(), Scalar(DType::Bool, true)), parts, axes,
      [&](const Exprs& a, const Exprs& b) { return reduction.combine(joined(a, b)); });
  const Values combined = reduction.combine.map(joined(initial, part(totals, 1)));
  return with_leaves(
      operands, transformed(all, [&](int k) { return where(totals[0], combined[k], initial[k]); }));
}

Items reduce_op(Op& op) {
  const Reduction reduction(op);
  return fold(reduction, reduction.inputs, op.axes("dimensions", op.input(0).rank()));
}

/// A window that slides along every axis of a tensor.
struct Sliding {
  Sliding(const Op& op, int rank)
      : sizes(to_shape(op.positive("window_dimensions", rank, std::nullopt))),
        strides(op.positive("window_strides", rank)),
        dilations(op.positive("window_dilations", rank)) {
    const std::vector<int64_t> padding = op.integers("padding", 2 * rank, 0);
    for (int axis = 0; const int64_t dilation : op.positive("base_dilations", rank)) {
      low.emplace_back(padding[2 * axis]);
      high.emplace_back(padding[2 * axis++ + 1]);
      interior.emplace_back(dilation - 1);
    }
  }

  /// Adds the window's axes, but for those of size 1, after the positions'.
  Item windows(const Item& x, const Item& fill) const {
    return each(padded(x, fill, low, high, interior),
                [&](Value whole) { return sliding_windows(whole, sizes, strides, dilations); });
  }

  /// JAX writes a running total as a window that covers all before an element, or all after it.
  std::optional<int> axis_of_scan(const Shape& shape) const {
    std::optional<int> found;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (strides[axis] != 1 || dilations[axis] != 1 || interior[axis] != 0) return std::nullopt;
      if (sizes[axis] == 1 && low[axis] == 0 && high[axis] == 0) continue;
      if (found || sizes[axis] != shape[axis] || low[axis] + high[axis] != sizes[axis] - 1 ||
          low[axis] * high[axis] != 0)
        return std::nullopt;
      found = axis;
    }
    return found;
  }

  Shape sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape low;
  Shape high;
  Shape interior;
};

Items reduce_window_op(Op& op) {
  const Reduction reduction(op);
  const Item& first = reduction.inputs[0];
  const Sliding sliding(op, first.rank());
  const auto ops = reduction.operations();
  if (const auto axis = sliding.axis_of_scan(first.shape());
      axis && ops && ops->size() == 1 && is_neutral_for(reduction.initial[0].real, ops->front())) {
    const auto in_order = [&](Value x) {
      return sliding.high[*axis] == 0 ? x : slice(x, *axis, x.dim(*axis) - 1, x.dim(*axis), -1);
    };
    return {in_order(cumulative(in_order(first.real), ops->front(), *axis))};
  }
  const Items windows = transformed(sequence(0, reduction.inputs.size()), [&](int i) {
    return sliding.windows(reduction.inputs[i], reduction.initial[i]);
  });
  return fold(reduction, windows, sequence(first.rank(), windows[0].rank()));
}

Item select_and_scatter_op(Op& op) {
  Graph& graph = op.graph();
  const Item& x = op.input(0);
  const Sliding sliding(op, x.rank());
  const ScalarRegion keeps_first = op.scalar_region(0, {x, x}, nullptr);
  const Value nowhere = dim_value(graph, product(x.shape()));
  const Value places =
      sliding
          .windows(iota(graph, x.shape(), [&](const Index& i) { return linearize(i, x.shape()); }),
                   dim_value(graph, -1))
          .real;
  const Values candidates = joined(
      Values{places}, leaves_of({sliding.windows(x, convert(dim_value(graph, 0), x.dtype()))}));
  const Values chosen = reduce_present(
      greater_equal(places, 0), candidates, sequence(x.rank(), places.rank()),
      [&](const Exprs& a, const Exprs& b) {
        const Expr keeps_a = where(less(a[0], b[0]), keeps_first(joined(part(a, 1), part(b, 1)))[0],
                                   ~keeps_first(joined(part(b, 1), part(a, 1)))[0]);
        return transformed(sequence(0, a.size()),
                           [&](int k) { return where(keeps_a, a[k], b[k]); });
      });

  const DType type = op.result_type().element;
  const Items initial{
      each(convert(op.scalar(2), type), [&](Value part) { return broadcast_to(part, x.shape()); })};
  const Values source = leaves_of({with_shape(convert(op.input(1), type), chosen[0].shape())});
  const ScalarRegion combine = op.scalar_region(1, joined(initial, initial), &initial);
  return with_leaves(initial, scatter_flat(leaves_of(initial), where(chosen[0], chosen[1], nowhere),
                                           source, combine))[0];
}

}  // namespace

Family reduce_operators() {
  return {{"stablehlo.reduce", reduce_op},
          {"stablehlo.reduce_window", reduce_window_op},
          {"stablehlo.select_and_scatter", select_and_scatter_op}};
}

}  // namespace ingot::mlir
