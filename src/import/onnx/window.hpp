// The attributes that convolutions and pools share.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "import/onnx/op.hpp"
#include "ops/composites.hpp"

namespace ingot::onnx {

/// An attribute with `count` values of at least `least`, which is also their default.
std::vector<int64_t> spatial_attribute(Op& op, std::string_view name, size_t count, int64_t least);

/// The spatial sizes of the weights, checked against the image and `kernel_shape`.
Shape kernel_of(Op& op, Value image, Value weights);

/// A window of this size, with the node's `strides`, `dilations` and `pads`.
Window declared_window(Op& op, const Shape& kernel);

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };
AutoPad auto_pad(Op& op);

/// Shares out `total` between the two ends. Only SameUpper puts the odd element after.
void split_padding(WindowAxis& axis, const Sym& total, AutoPad mode);

/// The declared window, padded for `image` as `auto_pad` says.
Window sliding_window(Op& op, Value image, const Shape& kernel);

}  // namespace ingot::onnx
