// The usual layers of neural networks, as composites. Images are [batch, channels, spatial...].
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/composite.hpp"

namespace ingot {

/// How a window slides along one axis.
struct WindowAxis {
  Sym size;
  int64_t stride = 1;
  int64_t dilation = 1;
  Sym pad_before = 0;
  Sym pad_after = 0;

  /// The distance from the first element of a window to its last, plus one.
  Sym span() const { return (size - 1) * dilation + 1; }
  std::string str() const;
};
using Window = std::vector<WindowAxis>;

namespace composites {

/// Its operands are the image and the weights.
struct Convolution final : Composite {
  Convolution(Window window, int64_t groups);

  Window window;
  int64_t groups;
};

struct Softmax final : Composite {
  explicit Softmax(int axis) : Composite(fmt::format("softmax(axis {})", axis)), axis(axis) {}

  int axis;
};

}  // namespace composites

/// A view [batch, channels, positions..., window...] of all windows that fit the padded image.
Value windows(Value image, const Window& window, Scalar fill);

/// `weights` are [output channels, channels / groups, window...].
Value convolution(Value image, Value weights, const Window& window, int64_t groups);

Value softmax(Value x, int axis);
Value log_softmax(Value x, int axis);

/// (x - mean) / sqrt(variance + epsilon) over `axes`, with no scale or bias.
Value layer_norm(Value x, const Axes& axes, double epsilon);
/// x / sqrt(mean(x^2) + epsilon) over `axes`.
Value rms_norm(Value x, const Axes& axes, double epsilon);

}  // namespace ingot
