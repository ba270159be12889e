// A stable sort by target makes neighbours of the updates that meet, and keeps their order. Each
// such run can then have a thread of its own.
#include "graph/scatter_axes.hpp"
#include "rewrite/gpu/long_rows.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// Fewer wouldn't repay the kernels that sort them.
constexpr int64_t kMostUnsortedUpdates = 256;

/// Whether `x` may differ along an axis. A view or an iota can tell that it doesn't.
bool varies_along(Value x, int axis) {
  const Sym variable = index_variables(x.shape())[axis];
  const auto moves = [&](const Sym& at) { return depends_on(at, variable); };
  if (const auto* counted = x.node().as<prim::Iota>()) return moves(counted->value);
  const auto* repeating = x.node().as<prim::View>();
  return !repeating || std::ranges::any_of(repeating->index, moves);
}

/// Gives the updates one first axis in place of those along which they may meet.
class UpdateSorter {
 public:
  UpdateSorter(const prim::Scatter& scatter, const Values& in)
      : scatter_(scatter),
        in_(in),
        shape_(in[1].shape()),
        variables_(index_variables(shape_)),
        apart_(axes_apart(transformed(scatter.index, [](const auto& x) { return x.value_or(0); }),
                          variables_)),
        in_order_(other_axes(apart_, shape_.size())) {}

  Sym rows() const { return product(picked(shape_, apart_)); }
  Sym length() const { return product(picked(shape_, in_order_)); }

  /// Otherwise all updates of a row go to one place.
  bool has_several_targets() const {
    return std::ranges::any_of(scatter_.index,
                               [&](const auto& x) { return !x || moves_in_row(*x); });
  }

  Value sorted() const {
    const Values positions = positions_in_order();
    const Value order = argsort(targets(positions), 0, length(), false);
    Values operands{in_[0], in_that_order(in_[1], order)};
    prim::Scatter scatter = scatter_;
    scatter.is_sorted = true;
    const Bindings renamed =
        bind_all(picked(variables_, apart_), part(index_variables(operands[1].shape()), 1));
    for (size_t axis = 0; axis < positions.size(); ++axis) {
      std::optional<Sym>& entry = scatter.index[axis];
      entry = positions[axis] ? std::nullopt : std::optional(substitute(*entry, renamed));
      if (!entry) operands.push_back(in_that_order(positions[axis], order));
    }
    return {&order.graph().add(std::move(scatter), operands), 0};
  }

 private:
  bool moves_in_row(const Sym& position) const {
    return std::ranges::any_of(in_order_,
                               [&](int axis) { return depends_on(position, variables_[axis]); });
  }

  /// For each axis of the data, the updates' positions, unless those are alike in a whole row.
  Values positions_in_order() const {
    Values positions;
    for (size_t operand = 2; const std::optional<Sym>& entry : scatter_.index) {
      if (!entry) {
        positions.push_back(in_[operand++]);
      } else if (moves_in_row(*entry)) {
        positions.push_back(iota(in_[0].graph(), shape_, [&](const Index&) { return *entry; }));
      } else {
        positions.emplace_back();
      }
    }
    return without_repeats(positions);
  }

  /// Shrinks the axes along which rows have the same targets, so that those are sorted once.
  Values without_repeats(Values positions) const {
    for (const int axis : apart_) {
      const auto varies = [&](Value x) { return x && varies_along(x, axis); };
      if (std::ranges::any_of(positions, varies)) continue;
      for (Value& x : positions) {
        if (x) x = slice(x, axis, 0, min(shape_[axis], 1));
      }
    }
    return positions;
  }

  /// A number for each place that the updates of a row may go to.
  Value targets(const Values& positions) const {
    Value target;
    for (int axis = 0; axis < positions.size(); ++axis) {
      const Value x = positions[axis];
      if (x) target = target ? target * dim_value(x.graph(), in_[0].dim(axis)) + x : x;
    }
    return reshape(transpose(target, joined(in_order_, apart_)),
                   joined(Shape{length()}, picked(target.shape(), apart_)));
  }

  Value in_that_order(Value x, Value order) const {
    const auto divisor = [&](const Sym& size) { return dim_value(x.graph(), max(size, 1)); };
    const Shape apart = picked(shape_, apart_);
    return gather(x, joined(Shape{length()}, apart), [&](const Index& i) {
      std::vector<GatherIndex> source(x.rank());
      for (int k = 0; k < apart_.size(); ++k)
        source[apart_[k]] = x.dim(apart_[k]) == apart[k] ? i[k + 1] : 0;
      for (int k = 0; k < in_order_.size(); ++k) {
        const Shape sizes = picked(shape_, part(in_order_, k));
        if (sizes[0] == 1) continue;
        Value digit = order;
        if (const Sym step = product(part(sizes, 1)); step != 1) digit = digit / divisor(step);
        source[in_order_[k]] = product(sizes) == length() ? digit : digit % divisor(sizes[0]);
      }
      return source;
    });
  }

  const prim::Scatter& scatter_;
  const Values& in_;
  Shape shape_;
  Index variables_;
  Axes apart_;
  Axes in_order_;
};

}  // namespace

std::unique_ptr<Graph> sort_updates(const Graph& graph, int enough_threads) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* scatter = node.as<prim::Scatter>();
    if (!scatter || scatter->is_sorted || node.is_fixed) return std::nullopt;
    const UpdateSorter sorter(*scatter, in);
    if (!sorter.has_several_targets() ||
        !are_few_and_long(sorter.rows(), sorter.length(), enough_threads, kMostUnsortedUpdates))
      return std::nullopt;
    return Values{sorter.sorted()};
  });
}

}  // namespace ingot
