#include "import/onnx/window.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot::onnx {

std::vector<int64_t> spatial_attribute(Op& op, std::string_view name, size_t count, int64_t least) {
  std::vector<int64_t> values = op.integers(name, std::vector(count, least));
  check_length(name, values.size(), count);
  if (std::ranges::any_of(values, [&](int64_t x) { return x < least || x > INT32_MAX; })) {
    fail("the values of {} must be from {} to 2^31 - 1, but are [{}]", quote(name), least,
         fmt::join(values, ","));
  }
  return values;
}

Shape kernel_of(Op& op, Value image, Value weights) {
  if (weights.rank() != image.rank()) {
    fail("the weights {} and the input {} differ in rank", weights.type(), image.type());
  }
  if (op.has("kernel_shape")) {
    const Shape declared = to_shape(op.integers("kernel_shape"));
    require_shape(weights, joined(part(weights.shape(), 0, 2), declared), "the weights");
  }
  return part(weights.shape(), 2);
}

Window declared_window(Op& op, const Shape& kernel) {
  const size_t rank = kernel.size();
  const auto strides = spatial_attribute(op, "strides", rank, 1);
  const auto dilations = spatial_attribute(op, "dilations", rank, 1);
  const auto pads = spatial_attribute(op, "pads", 2 * rank, 0);
  return transformed(sequence(0, rank), [&](int i) {
    op.graph().require_le(1, kernel[i], "the kernel must not be empty");
    return WindowAxis{kernel[i], strides[i], dilations[i], pads[i], pads[i + rank]};
  });
}

AutoPad auto_pad(Op& op) {
  if (op.has("auto_pad") && op.text("auto_pad").empty()) return AutoPad::NotSet;
  const auto mode = op.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (mode == "NOTSET") return AutoPad::NotSet;
  if (mode == "VALID") return AutoPad::Valid;
  return mode == "SAME_UPPER" ? AutoPad::SameUpper : AutoPad::SameLower;
}

void split_padding(WindowAxis& axis, const Sym& total, AutoPad mode) {
  axis.pad_before = mode == AutoPad::SameUpper ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

Window sliding_window(Op& op, Value image, const Shape& kernel) {
  Window window = declared_window(op, kernel);
  const AutoPad mode = auto_pad(op);
  if (mode == AutoPad::NotSet) return window;
  for (int i = 2; WindowAxis& axis : window) {
    const Sym& size = image.dim(i++);
    const Sym reach = (ceil_div(size, axis.stride) - 1) * axis.stride + axis.span();
    const WindowAxis declared = axis;
    split_padding(axis, mode == AutoPad::Valid ? 0 : max(reach - size, 0), mode);
    if (declared.pad_before == 0 && declared.pad_after == 0) continue;
    constexpr std::string_view kWhy = "'pads' and 'auto_pad' disagree; give only one of them";
    op.graph().require_equal(declared.pad_before, axis.pad_before, kWhy);
    op.graph().require_equal(declared.pad_after, axis.pad_after, kWhy);
  }
  return window;
}

}  // namespace ingot::onnx
