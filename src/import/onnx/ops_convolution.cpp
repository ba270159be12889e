#include "import/onnx/operators.hpp"
#include "import/onnx/window.hpp"

namespace ingot::onnx {
namespace {

Value with_bias(Op& op, Value y) {
  const Value bias = op.optional_input(2);
  return bias ? y + per_channel(bias, y, "the bias") : y;
}

Value conv_op(Op& op) {
  const Value x = op.image_input(0);
  const Value weights = op.input(1);
  const Window window = sliding_window(op, x, kernel_of(op, x, weights));
  return with_bias(op, convolution(x, weights, window, op.positive("group", 1)));
}

/// The spatial sizes of a ConvTranspose's output. Sets the window's padding if that is implied.
Shape transposed_sizes(Op& op, Value x, Window& window) {
  const auto extra = spatial_attribute(op, "output_padding", window.size(), 0);
  const AutoPad mode = auto_pad(op);
  Shape given = to_shape(op.integers("output_shape", std::vector<int64_t>()));
  // Some exporters include the batch and the channels.
  if (given.size() == x.rank()) given = part(given, 2);
  if (!given.empty()) check_length("output_shape", given.size(), window.size());

  return transformed(sequence(0, window.size()), [&](int i) {
    WindowAxis& axis = window[i];
    const Sym whole = (x.dim(2 + i) - 1) * axis.stride + axis.span() + extra[i];
    Sym size = whole - axis.pad_before - axis.pad_after;
    if (!given.empty() || mode != AutoPad::NotSet) {
      size = !given.empty()           ? given[i]
             : mode == AutoPad::Valid ? whole
                                      : x.dim(2 + i) * axis.stride;
      split_padding(axis, max(whole - size, 0), mode);
    }
    op.graph().require_le(1, x.dim(2 + i), "the input must not be empty");
    op.graph().require_le(0, size, "the padding is larger than the output");
    return size;
  });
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

/// The weights [channels, outputs / groups, kernel...] of a ConvTranspose, mirrored for a
/// convolution with one output channel for each output and phase.
Value phase_weights(Value weights, int64_t groups, const Shape& phases, const Shape& taps) {
  const int rank = static_cast<int>(phases.size());
  const Sym channels = weights.dim(0) / groups;
  const Shape outputs = joined(Shape{groups, weights.dim(1)}, phases);
  const Value split = view(weights, joined(outputs, Shape{channels}, taps), [&](const Index& i) {
    Index source{i[0] * channels + i[2 + rank], i[1]};
    for (int axis = 0; axis < rank; ++axis) {
      source.push_back(i[2 + axis] + phases[axis] * (taps[axis] - 1 - i[3 + rank + axis]));
    }
    return source;
  });
  return reshape(split, joined(Shape{product(outputs), channels}, taps));
}

/// A ConvTranspose is a convolution over the input with zeros between its elements. Where the
/// stride divides the kernel, the zeros are spared: each phase of the output (its position modulo
/// the stride) is a convolution of the input itself with a share of the taps.
Value conv_transpose_op(Op& op) {
  const Value x = op.image_input(0);
  const Value weights = op.input(1);
  Window window = declared_window(op, kernel_of(op, x, weights));
  const int64_t groups = op.positive("group", 1);
  const std::string why = fmt::format("the weights {} don't fit the input {} in {} group(s)",
                                      weights.type(), x.type(), groups);
  op.graph().require_equal(x.dim(1), weights.dim(0), why);
  op.graph().require_equal(weights.dim(0) % groups, 0, why);
  const Shape sizes = transposed_sizes(op, x, window);

  Shape phases;
  Shape gaps;
  Shape taps;
  Window full_overlap;
  for (const WindowAxis& axis : window) {
    const bool divides = axis.dilation == 1 && axis.size % axis.stride == 0;
    phases.emplace_back(divides ? axis.stride : 1);
    gaps.emplace_back(divides ? 1 : axis.stride);
    taps.push_back(axis.size / phases.back());
    const Sym margin = (taps.back() - 1) * axis.dilation;
    full_overlap.push_back({taps.back(), 1, axis.dilation, margin, margin});
  }
  const Value y = convolution(spread(x, gaps), phase_weights(weights, groups, phases, taps),
                              full_overlap, groups);

  const auto interleave = [&](Index i) {
    for (int axis = 0; axis < window.size(); ++axis) {
      const Sym position = i[2 + axis] + window[axis].pad_before;
      i[1] = i[1] * phases[axis] + position % phases[axis];
      i[2 + axis] = position / phases[axis];
    }
    return i;
  };
  const Shape shape = joined(Shape{x.dim(0), weights.dim(1) * groups}, sizes);
  return with_bias(op, view(y, shape, interleave, Scalar(y.dtype(), 0)));
}

Values causal_conv_with_state_op(Op& op) {
  const Value x = op.float_input(0);
  const Value weights = op.input(1);
  if (x.rank() != 3) fail("the input must have 3 axes, but is {}", x.type());
  const Sym taps = kernel_of(op, x, weights)[0];
  const Shape state_shape{x.dim(0), x.dim(1), taps - 1};
  Value state = op.optional_input(3);
  if (!state) state = full(op.graph(), state_shape, Scalar(x.dtype(), 0));
  require_shape(state, state_shape, "'past_state'");

  const Value history = concat({state, x}, 2);
  const int64_t groups = fixed(x.dim(1), "the number of channels");
  Value y = with_bias(op, convolution(history, weights, {{taps}}, groups));
  if (op.choice("activation", {"none", "silu", "swish"}) != "none") {
    y = map(y, [](Expr e) { return cast(widened(e) * sigmoid(widened(e)), e.dtype()); });
  }
  return {y, slice(history, 2, x.dim(2), taps - 1)};
}

}  // namespace

Family convolution_operators() {
  return {
      {"CausalConvWithState", causal_conv_with_state_op},
      {"Conv", conv_op},
      {"ConvTranspose", conv_transpose_op},
  };
}

}  // namespace ingot::onnx
