// A pooling over wide windows that overlap is one along each axis in turn, which shares their work.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// The result between the two passes goes through memory, which a smaller gain wouldn't repay.
constexpr double kLeastSaving = 2;

Value reduce_separately(const prim::Reduce& fold, Value all);

/// With the first reduced axis done last, if that slides along an axis of its own.
std::optional<Value> first_axis_apart(const prim::Reduce& fold, Value all) {
  const auto* windows = all.node().as<prim::View>();
  if (fold.rank < 2 || !windows || windows->fill) return std::nullopt;
  const Value source = all.node().operands[0];
  const int kept = all.rank() - fold.rank;
  const Index variables = index_variables(all.shape());
  const auto axes_moved_by = [&](const Sym& variable) {
    Axes axes = sequence(0, source.rank());
    std::erase_if(axes, [&](int axis) { return !depends_on(windows->index[axis], variable); });
    return axes;
  };
  const Axes slid = axes_moved_by(variables[kept]);
  Axes sharing = sequence(0, all.rank());
  std::erase_if(sharing, [&](int axis) {
    return axis == kept || !contains(axes_moved_by(variables[axis]), slid.empty() ? -1 : slid[0]);
  });
  if (slid.size() != 1 || sharing.size() != 1 || sharing[0] > kept ||
      axes_moved_by(variables[sharing[0]]) != slid)
    return std::nullopt;

  const int position = sharing[0];
  Shape rows = joined(part(all.shape(), 0, kept), part(all.shape(), kept + 1));
  rows[position] = source.dim(slid[0]);
  const Shape columns = part(all.shape(), 0, kept + 1);
  if (estimate(product(all.shape())) < kLeastSaving * estimate(product(rows) + product(columns)))
    return std::nullopt;

  prim::Reduce same = fold;
  --same.rank;
  const Value of_rows = reduce_separately(
      same, view(source, rows, [&](const Index& i) {
        Index index = substitute(
            windows->index, bind_all(variables, joined(part(i, 0, kept), Index{0}, part(i, kept))));
        index[slid[0]] = i[position];
        return index;
      }));
  same.rank = 1;
  return reduce_separately(same, view(of_rows, columns, [&](const Index& i) {
                             Index index = part(i, 0, kept);
                             index[position] = windows->index[slid[0]];
                             return index;
                           }));
}

Value reduce_separately(const prim::Reduce& fold, Value all) {
  const std::optional<Value> apart = first_axis_apart(fold, all);
  return apart ? *apart : Value(&all.graph().add(fold, {all}), 0);
}

}  // namespace

std::unique_ptr<Graph> separate_windows(const Graph& graph) {
  return rebuild(graph, [](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* fold = node.as<prim::Reduce>();
    if (!fold || in.size() != 1) return std::nullopt;
    return Values{reduce_separately(*fold, in[0])};
  });
}

}  // namespace ingot
