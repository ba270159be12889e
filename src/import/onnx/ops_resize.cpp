#include <cmath>

#include "base/limits.hpp"
#include "import/onnx/operators.hpp"
#include "ops/resample.hpp"

namespace ingot::onnx {
namespace {

using Targets = std::vector<ResizedAxis>;

/// The simplest fraction that rounds to `scale`: 0.7 is stored as a float just below 7/10.
Ratio to_ratio(float scale) {
  constexpr int64_t kSimpleDenominators = 1 << 12;
  constexpr int64_t kFineDenominator = 1 << 24;
  const auto numerator_for = [&](int64_t denominator) {
    return std::llround(static_cast<double>(denominator) * scale);
  };
  for (int64_t denominator = 1; denominator <= kSimpleDenominators; ++denominator) {
    const int64_t numerator = numerator_for(denominator);
    const double fraction = static_cast<double>(numerator) / static_cast<double>(denominator);
    if (static_cast<float>(fraction) == scale) return {numerator, denominator};
  }
  return {numerator_for(kFineDenominator), kFineDenominator};
}

Targets from_scales(Value x, const Axes& axes, const std::vector<float>& scales) {
  constexpr float kMaxScale = 1 << 20;
  check_length("scales", scales.size(), axes.size());
  return transformed(sequence(0, axes.size()), [&](int i) {
    if (!(scales[i] >= 1 / kMaxScale && scales[i] <= kMaxScale)) {
      fail("a scale must be from 2^-20 to 2^20, but is {}", scales[i]);
    }
    const Ratio scale = to_ratio(scales[i]);
    return ResizedAxis{axes[i], x.dim(axes[i]) * scale.numerator / scale.denominator, scale};
  });
}

std::vector<float> static_scales(Op& op, Value scales) {
  if (scales.dtype() != DType::F32 || scales.rank() != 1 || provably_lt(kMaxRank, scales.dim(0))) {
    fail("'scales' must have one float for each axis, but is {}", scales.type());
  }
  const Tensor tensor = op.static_tensor(scales, "'scales'");
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

Targets from_sizes(Value x, const Axes& axes, const Shape& sizes, std::string_view policy) {
  check_length("sizes", sizes.size(), axes.size());
  Targets targets = transformed(sequence(0, axes.size()), [&](int i) {
    return ResizedAxis{axes[i], sizes[i], {max(sizes[i], 1), max(x.dim(axes[i]), 1)}};
  });
  for (ResizedAxis& target : targets) {
    // A size that is a whole multiple, whatever the dimensions are, is a constant scale.
    const Sym& length = x.dim(target.axis);
    const Sym factor = length == 0 || target.size == 0 ? 0 : target.size / length;
    if (factor.is_constant() && factor != 0 && factor * length == target.size) {
      target.scale = {factor, 1};
    }
  }
  if (policy == "stretch" || targets.empty()) return targets;

  const auto is_smaller = [](const ResizedAxis& a, const ResizedAxis& b) {
    const Sym difference =
        a.scale.numerator * b.scale.denominator - b.scale.numerator * a.scale.denominator;
    return fixed(difference, "the axis that limits the scale") < 0;
  };
  const auto [smallest, largest] = std::ranges::minmax(targets, is_smaller);
  const Ratio scale = (policy == "not_larger" ? smallest : largest).scale;
  for (ResizedAxis& target : targets) {
    target.scale = scale;
    target.size =
        (2 * x.dim(target.axis) * scale.numerator + scale.denominator) / (2 * scale.denominator);
  }
  return targets;
}

Value resized(Value x, const Targets& targets, const Interpolation& how) {
  if (how.mode == "nearest") return resample(x, targets, how);
  const Value y = resample(widened(x), targets, how);
  return cast(is_float(x.dtype()) ? y : round(y), x.dtype());
}

/// Also Resize in opset 10.
Value upsample_op(Op& op) {
  const Value x = op.input(0);
  std::vector<float> scales;
  if (op.opset() < 7) {
    scales = {1, 1, static_cast<float>(op.real("height_scale")),
              static_cast<float>(op.real("width_scale"))};
  } else {
    scales = op.opset() < 9 ? op.reals("scales") : static_scales(op, op.input(1));
  }
  return resized(x, from_scales(x, sequence(0, x.rank()), scales),
                 {.mode = op.choice("mode", {"nearest", "linear", "bilinear"})});
}

Interpolation read_interpolation(Op& op) {
  return {
      .mode = op.choice("mode", {"nearest", "linear", "cubic"}),
      .coordinates =
          op.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding =
          op.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_coefficient = op.real("cubic_coeff_a", -0.75F),
      .exclude_outside = op.flag("exclude_outside"),
      .antialias = op.flag("antialias"),
      .extrapolation_value = op.real("extrapolation_value", 0),
  };
}

Value resize_op(Op& op) {
  if (op.opset() < 11) return upsample_op(op);
  const Value x = op.input(0);
  const Interpolation how = read_interpolation(op);
  const Axes axes =
      op.has("axes") ? to_axes(to_shape(op.integers("axes")), x.rank()) : sequence(0, x.rank());
  const std::string_view policy =
      op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});

  // Opset 11 leaves an input out by making it empty.
  const auto given = [&](int position) {
    const Value value = op.optional_input(position);
    return value && product(value.shape()) != 0 ? value : Value();
  };
  const Value roi = given(1);
  const Value scales = given(2);
  const Value sizes = given(3);
  if (!scales == !sizes) fail("exactly one of the inputs 'scales' and 'sizes' must be given");
  Targets targets = scales ? from_scales(x, axes, static_scales(op, scales))
                           : from_sizes(x, axes, op.shape_from(sizes, "'sizes'"), policy);

  if (how.coordinates == "tf_crop_and_resize") {
    if (!roi) fail("the input 'roi' is missing");
    const int count = static_cast<int>(axes.size());
    require_shape(roi, {2 * count}, "'roi'");
    for (int i = 0; i < count; ++i) {
      targets[i].start = at(roi, 0, i);
      targets[i].end = at(roi, 0, count + i);
    }
  }
  return resized(x, targets, how);
}

}  // namespace

Family resize_operators() {
  return {
      {"Resize", resize_op, "`scales` must be known when the model is compiled; `sizes` need not."},
      {"Upsample", upsample_op},
  };
}

}  // namespace ingot::onnx
