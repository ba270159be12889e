// Operations of neural networks that keep their name in the graph, so that a rewrite or a schedule
// can take them whole. Images are [batch, channels, spatial...].
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// Adds a call whose body is what `decompose` builds from the operands.
Values composite(std::string name, prim::Call::Attributes attributes, const Values& operands,
                 const std::function<Values(const Values&)>& decompose);

/// How a window slides along one axis.
struct WindowAxis {
  Sym size;
  int64_t stride = 1;
  int64_t dilation = 1;
  Sym pad_before = 0;
  Sym pad_after = 0;

  /// The distance from the first element of a window to its last, plus one.
  Sym span() const { return (size - 1) * dilation + 1; }
};
using Window = std::vector<WindowAxis>;

/// A view [batch, channels, positions..., window...] of all windows that fit the padded image.
Value windows(Value image, const Window& window, Scalar fill);

/// `weights` are [output channels, channels / groups, window...].
Value convolution(Value image, Value weights, const Window& window, int64_t groups);
prim::Call::Attributes convolution_attributes(const Window& window, int64_t groups);

Value softmax(Value x, int axis);
Value log_softmax(Value x, int axis);

/// (x - mean) / sqrt(variance + epsilon) over `axes`, with no scale or bias.
Value layer_norm(Value x, const Axes& axes, double epsilon);
/// x / sqrt(mean(x^2) + epsilon) over `axes`.
Value rms_norm(Value x, const Axes& axes, double epsilon);

}  // namespace ingot
