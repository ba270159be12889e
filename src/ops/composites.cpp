#include "ops/composites.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {
namespace {

/// A composite of one tensor, whose narrow floats are rounded once, at the end.
Value in_float32(auto meaning, Value x, const std::function<Value(Value)>& decompose) {
  return composite(std::move(meaning), {x}, [&](const Values& in) {
    return Values{cast(decompose(widen(in[0])), x.dtype())};
  })[0];
}

Value over_axes(std::string_view name, Value x, const Axes& axes,
                const std::function<Value(Value)>& decompose) {
  const Axes normalized = normalize_axes(axes, x.rank());
  return in_float32(Composite(fmt::format("{}(axes {})", name, fmt::join(normalized, " "))), x,
                    decompose);
}

Value minus_maximum(Value x, int axis) { return x - reduce(x, ScalarOp::Max, {axis}, true); }

/// A norm magnifies the error of its mean, so a second pass corrects that. A flat row then gives 0.
Value minus_mean(Value x, const Axes& axes) {
  const Value rough = mean(x, axes, true);
  return x - (rough + mean(x - rough, axes, true));
}

Value divided_by_rms(Value x, const Axes& axes, double epsilon) {
  return x * (1 / sqrt(mean(x * x, axes, true) + epsilon));
}

Value decompose_convolution(Value image, Value weights, const Window& window, int64_t groups) {
  const int spatial = window.size();
  const Sym& inputs = weights.dim(1);
  const Sym outputs = weights.dim(0) / groups;
  const Value patches = windows(image, window, Scalar(image.dtype(), 0));
  const Shape positions = part(patches.shape(), 2, 2 + spatial);
  const Shape taps = part(patches.shape(), 2 + spatial);

  // Channels are innermost, as they will be in memory.
  // lhs[g, n, position..., tap..., c] = patches[n, g * inputs + c, position..., tap...]
  const Value lhs =
      view(patches, joined(Shape{groups, image.dim(0)}, positions, taps, Shape{inputs}),
           [&](const Index& i) {
             return joined(Index{i[1], i[0] * inputs + i.back()}, part(i, 2, i.size() - 1));
           });
  // rhs[g, tap..., c, o] = weights[g * outputs + o, c, tap...]
  const Value rhs =
      view(weights, joined(Shape{groups}, taps, Shape{inputs, outputs}), [&](const Index& i) {
        return joined(Index{i[0] * outputs + i.back(), i[spatial + 1]}, part(i, 1, spatial + 1));
      });
  // out[n, g * outputs + o, position...] = product[g, n, position..., o]
  return view(contract(lhs, rhs, 1, spatial + 1),
              joined(Shape{image.dim(0), weights.dim(0)}, positions), [&](const Index& i) {
                return joined(Index{i[1] / outputs, i[0]}, part(i, 2), Index{i[1] % outputs});
              });
}

}  // namespace

Value windows(Value image, const Window& window, Scalar fill) {
  if (image.rank() != window.size() + 2) {
    fail("a window with {} axes doesn't fit {}", window.size(), image.type());
  }
  Shape before{0, 0};
  Shape after{0, 0};
  Shape positions;
  for (const WindowAxis& axis : window) {
    if (axis.stride < 1 || axis.dilation < 1) fail("strides and dilations must be positive");
    const Sym padded = axis.pad_before + image.dim(before.size()) + axis.pad_after;
    image.graph().require_le(1, axis.size, "a window must not be empty");
    image.graph().require_le(axis.span(), padded,
                             fmt::format("a window of {} doesn't fit axis {} of {}", axis.span(),
                                         before.size(), shape_text(image.shape())));
    positions.push_back((padded - axis.span()) / axis.stride + 1);
    before.push_back(axis.pad_before);
    after.push_back(axis.pad_after);
  }
  const Shape taps = transformed(window, [](const WindowAxis& axis) { return axis.size; });
  return view(
      pad(image, before, after, fill), joined(part(image.shape(), 0, 2), positions, taps),
      [&](const Index& i) {
        Index index = part(i, 0, 2);
        for (size_t axis = 2; const WindowAxis& along : window) {
          index.push_back(i[axis] * along.stride + i[axis + window.size()] * along.dilation);
          ++axis;
        }
        return index;
      });
}

composites::Convolution::Convolution(Window window, int64_t groups)
    : Composite(fmt::format("convolution({}, groups {})", fmt::join(window, ", "), groups)),
      window(std::move(window)),
      groups(groups) {}

std::string WindowAxis::str() const {
  return fmt::format("{} taps stride {} dilation {} pads {} {}", size, stride, dilation, pad_before,
                     pad_after);
}

Value convolution(Value image, Value weights, const Window& window, int64_t groups) {
  const auto why = fmt::format("the weights {} don't fit the input {} in {} group(s)",
                               weights.type(), image.type(), groups);
  if (groups < 1 || weights.rank() != image.rank() || weights.rank() != window.size() + 2 ||
      weights.dtype() != image.dtype()) {
    fail("{}", why);
  }
  Graph& graph = image.graph();
  graph.require_equal(image.dim(1), weights.dim(1) * groups, why);
  graph.require_equal(weights.dim(0) % groups, 0, why);
  for (int axis = 2; const WindowAxis& along : window) {
    graph.require_equal(weights.dim(axis++), along.size,
                        "the weights don't have the window's size");
  }
  return composite(composites::Convolution(window, groups), {image, weights},
                   [&](const Values& in) {
                     return Values{decompose_convolution(in[0], in[1], window, groups)};
                   })[0];
}

Value softmax(Value x, int axis) {
  return in_float32(composites::Softmax(normalize_axis(axis, x.rank())), x, [&](Value logits) {
    const Value weights = exp(minus_maximum(logits, axis));
    return weights * (1 / sum(weights, {axis}, true));
  });
}

Value log_softmax(Value x, int axis) {
  return over_axes("log_softmax", x, {axis}, [&](Value logits) {
    const Value shifted = minus_maximum(logits, axis);
    // The largest term is 1, and would swallow the others of a near certainty, so it is left out.
    const Value rest =
        sum(map(shifted, [](Expr e) { return where(equal(e, 0), 0, exp(e)); }), {axis}, true);
    const Value peaks =
        sum(map(shifted, [](Expr e) { return cast(equal(e, 0), e.dtype()); }), {axis}, true);
    return shifted - log1p(rest + (peaks - 1));
  });
}

Value layer_norm(Value x, const Axes& axes, double epsilon) {
  return over_axes("layer_norm", x, axes,
                   [&](Value y) { return divided_by_rms(minus_mean(y, axes), axes, epsilon); });
}

Value rms_norm(Value x, const Axes& axes, double epsilon) {
  return over_axes("rms_norm", x, axes, [&](Value y) { return divided_by_rms(y, axes, epsilon); });
}

}  // namespace ingot
