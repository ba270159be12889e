// It is a convolution over the input with zeros between its elements. Without dilation, the zeros
// are spared: each phase of the output (its position modulo the stride) is a convolution of the
// input itself with a share of the taps. Phases whose shares are of one size are computed together.
#include "ops/transposed_convolution.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {
namespace {

/// Along one axis, `count` neighbouring phases that have equally many taps.
struct Phases {
  int64_t period;
  Sym first;
  Sym count;
  WindowAxis window;
  /// The first periods are not computed if they are all cropped.
  Sym skipped = 0;
};

int64_t period_of(const WindowAxis& axis) {
  return axis.dilation == 1 && axis.size.is_constant() ? axis.stride : 1;
}

/// Where the stride doesn't divide the kernel, the first phases have one more tap than the others.
std::vector<Phases> phases_along(const WindowAxis& axis, const Sym& input, const Sym& output) {
  const int64_t period = period_of(axis);
  std::vector<Phases> found;
  const auto add = [&](const Sym& first, const Sym& count, const Sym& taps) {
    const Sym margin = (taps - 1) * axis.dilation;
    Phases& phases = found.emplace_back(
        Phases{period, first, count, WindowAxis{taps, 1, axis.dilation, margin, margin}});
    const Sym begin = max((axis.pad_before + period - first - count) / period, 0);
    const Sym end = min((axis.pad_before + output - 1 - first) / period + 1, input + margin);
    const Sym unused = input + margin - end;
    if (!begin.is_constant() || !unused.is_constant() || !provably_lt(begin, end)) return;
    phases.skipped = begin;
    phases.window.pad_before = margin - begin;
    phases.window.pad_after = margin - unused;
  };
  const Sym longer = axis.size % period;
  if (longer != 0) add(0, longer, axis.size / period + 1);
  if (longer == 0 || axis.size / period != 0) add(longer, period - longer, axis.size / period);
  return found;
}

/// `x` with `gaps[i]` - 1 zeros between neighbours along each spatial axis.
Value spread(Value x, const Shape& gaps) {
  if (product(gaps) == 1) return x;
  Shape shape = x.shape();
  for (int i = 0; i < gaps.size(); ++i) shape[2 + i] = (shape[2 + i] - 1) * gaps[i] + 1;
  const auto source = [&](Index index) {
    for (int i = 0; i < gaps.size(); ++i) {
      // A position between two elements is sent outside.
      index[2 + i] = index[2 + i] / gaps[i] + index[2 + i] % gaps[i] * x.dim(2 + i);
    }
    return index;
  };
  return view(x, shape, source, Scalar(x.dtype(), 0));
}

/// [batch, groups, phases..., outputs, periods...]. The outputs come after the phases, so that the
/// interleaved result keeps its channels last.
Value convolve_phases(Value x, Value weights, int64_t groups, const std::vector<Phases>& axes) {
  const int rank = axes.size();
  const Window window = transformed(axes, std::mem_fn(&Phases::window));
  const Shape taps = transformed(window, std::mem_fn(&WindowAxis::size));
  const Sym channels = weights.dim(0) / groups;
  const Shape outputs =
      joined(Shape{groups}, transformed(axes, std::mem_fn(&Phases::count)), Shape{weights.dim(1)});
  const Value mirrored = view(weights, joined(outputs, Shape{channels}, taps), [&](const Index& i) {
    Index source{i[0] * channels + i[2 + rank], i[1 + rank]};
    for (int axis = 0; axis < rank; ++axis) {
      source.push_back(axes[axis].first + i[1 + axis] +
                       axes[axis].period * (taps[axis] - 1 - i[3 + rank + axis]));
    }
    return source;
  });
  const Value y = convolution(x, reshape(mirrored, joined(Shape{product(outputs), channels}, taps)),
                              window, groups);
  return view(y, joined(Shape{y.dim(0)}, outputs, part(y.shape(), 2)), [&](const Index& i) {
    return joined(Index{i[0], linearize(part(i, 1, rank + 3), outputs)}, part(i, rank + 3));
  });
}

/// Puts the results of `convolve_phases` in their places, with zeros at those of other phases.
Value interleave_phases(Value y, const std::vector<Phases>& axes, const Window& window,
                        const Shape& sizes) {
  const Sym& outputs = y.dim(2 + axes.size());
  const auto source = [&](const Index& i) {
    const Sym group = y.dim(1) == 1 ? 0 : i[1] / outputs;
    Index phases;
    Index periods;
    for (int axis = 0; axis < axes.size(); ++axis) {
      const Sym position = i[2 + axis] + window[axis].pad_before;
      phases.push_back(position % axes[axis].period - axes[axis].first);
      periods.push_back(position / axes[axis].period - axes[axis].skipped);
    }
    return joined(Index{i[0], group}, phases, Index{i[1] - group * outputs}, periods);
  };
  return view(y, joined(Shape{y.dim(0), y.dim(1) * outputs}, sizes), source, Scalar(y.dtype(), 0));
}

}  // namespace

Value transposed_convolution(Value x, Value weights, const Window& window, int64_t groups,
                             const Shape& sizes) {
  const std::string why = fmt::format("the weights {} don't fit the input {} in {} group(s)",
                                      weights.type(), x.type(), groups);
  x.graph().require_equal(x.dim(1), weights.dim(0), why);
  x.graph().require_equal(weights.dim(0) % groups, 0, why);
  x = spread(x, transformed(window, [](auto& axis) { return Sym(axis.stride / period_of(axis)); }));

  std::vector<std::vector<Phases>> combinations(1);
  for (int axis = 0; axis < window.size(); ++axis) {
    const std::vector<Phases> choices = phases_along(window[axis], x.dim(2 + axis), sizes[axis]);
    for (const std::vector<Phases>& before : std::exchange(combinations, {})) {
      for (const Phases& next : choices) combinations.push_back(joined(before, std::array{next}));
    }
  }
  Value result;
  for (const std::vector<Phases>& axes : combinations) {
    const Value y =
        interleave_phases(convolve_phases(x, weights, groups, axes), axes, window, sizes);
    result = result ? result + y : y;
  }
  return result;
}

}  // namespace ingot
