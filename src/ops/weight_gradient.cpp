// It is a matmul that sums over the batch and the pixels. A tile's rows are neighbouring channels,
// so the left operand is stored in blocks of those.
#include "ops/weight_gradient.hpp"

#include "ops/blocked_layout.hpp"

namespace ingot {
namespace {

Shape pixels_in(Value image) { return joined(Shape{image.dim(0)}, part(image.shape(), 2)); }

/// From [batch, groups * channels, pixels...] to [groups, batch, pixels..., channels].
Value as_columns(Value x, int64_t groups) {
  const Sym channels = x.dim(1) / groups;
  return view(x, joined(Shape{groups}, pixels_in(x), Shape{channels}), [&](const Index& i) {
    return joined(Index{i[1], i[0] * channels + i.back()}, part(i, 2, i.size() - 1));
  });
}

/// [groups, channels / groups, taps..., columns]: each tap of the windows over a padded image,
/// times the columns at the windows' positions.
Value correlate(Value padded, Value columns, const Window& window) {
  const int rank = window.size();
  const Sym& groups = columns.dim(0);
  const Sym channels = padded.dim(1) / groups;
  const int64_t block = block_size_for(channels);
  const Shape taps = transformed(window, std::mem_fn(&WindowAxis::size));
  const Shape pixels = part(columns.shape(), 1, rank + 2);
  const Value rows = view(
      windows(channels == 1 ? padded : stored_in_blocks(padded, 1), window, {padded.dtype(), 0}),
      joined(Shape{groups, channels / block}, taps, Shape{block}, pixels), [&](const Index& i) {
        return joined(Index{i[rank + 3], i[0] * channels + i[1] * block + i[rank + 2]},
                      part(i, rank + 4), part(i, 2, rank + 2));
      });
  return view(contract(rows, columns, 1, rank + 1),
              joined(Shape{groups, channels}, taps, Shape{columns.dim(-1)}), [&](const Index& i) {
                return joined(Index{i[0], i[1] / block}, part(i, 2, rank + 2),
                              Index{i[1] % block, i.back()});
              });
}

Value decompose_weight_gradient(Value image, Value gradient, Window window, int64_t groups) {
  const Shape taps = transformed(window, std::mem_fn(&WindowAxis::size));
  const Shape shape = joined(Shape{gradient.dim(1), image.dim(1) / groups}, taps);
  Shape before{0, 0};
  Shape after{0, 0};
  for (WindowAxis& axis : window) {
    before.push_back(std::exchange(axis.pad_before, 0));
    after.push_back(std::exchange(axis.pad_after, 0));
  }
  const Value padded = pad(image, before, after, {image.dtype(), 0});
  if (product(taps) != 1) {
    return reshape(move_axis(correlate(padded, as_columns(gradient, groups), window), -1, 1),
                   shape);
  }
  // With one tap the operands can change places, so that the result is written in order.
  const Value used =
      view(padded, joined(part(image.shape(), 0, 2), part(gradient.shape(), 2)), [&](Index i) {
        for (int axis = 0; axis < window.size(); ++axis)
          i[2 + axis] = i[2 + axis] * window[axis].stride;
        return i;
      });
  return reshape(correlate(gradient, as_columns(used, groups), Window(window.size(), {1})), shape);
}

}  // namespace

composites::WeightGradient::WeightGradient(Window window, int64_t groups)
    : Composite(fmt::format("weight_gradient({}, groups {})", fmt::join(window, ", "), groups)),
      window(std::move(window)),
      groups(groups) {}

Value weight_gradient(Value image, Value gradient, const Window& window, int64_t groups) {
  const auto why = fmt::format("the gradient {} doesn't fit the input {} in {} group(s)",
                               gradient.type(), image.type(), groups);
  if (groups < 1 || gradient.rank() != image.rank() || gradient.dtype() != image.dtype())
    fail("{}", why);
  Graph& graph = image.graph();
  const Value all = windows(image, window, {image.dtype(), 0});
  graph.require_equal(gradient.dim(0), image.dim(0), why);
  for (const Value x : {image, gradient}) graph.require_equal(x.dim(1) % groups, 0, why);
  for (int axis = 2; axis < image.rank(); ++axis)
    graph.require_le(gradient.dim(axis), all.dim(axis), why);
  return composite(composites::WeightGradient(window, groups), {image, gradient},
                   [&](const Values& in) {
                     return Values{decompose_weight_gradient(in[0], in[1], window, groups)};
                   })[0];
}

}  // namespace ingot
