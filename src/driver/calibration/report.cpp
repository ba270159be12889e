#include <fmt/ranges.h>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "driver/calibration/static_quantization.hpp"

namespace ingot {

std::string Calibration::str() const {
  if (layers.empty())
    return "the model has no matmul or convolution whose weights could be narrower, so it keeps "
           "its types";
  std::vector<std::string> counts;
  for (const auto& [type, name] :
       {std::pair(DType::I8, "int8"), {DType::I16, "int16"}, {DType::BF16, "bfloat16"}}) {
    if (const auto count = std::ranges::count(layers, type, &Layer::type))
      counts.push_back(fmt::format("{} in {}", count, name));
  }
  if (counts.empty())
    return "no narrower type is both faster and within the bound, so the model stays in float32";

  std::vector<std::string> left;
  for (const Layer& layer : layers) {
    if (layer.type == DType::F32) left.push_back(layer.node);
  }
  return fmt::format(
      "calibration {}, with an error of at most {:.2g} on the {} sample(s) that it held back. Of "
      "{} "
      "layer(s), it put {}, and left {} in float32{}{}{}",
      is_static ? "quantised the model"
                : fmt::format("made the model {:.2f} times as fast", speedup),
      error, held_back, layers.size(), fmt::join(counts, ", "), left.size(),
      left.empty() ? "" : ": ", fmt::join(left, ", "),
      is_static && error > kLargeStaticError
          ? ". That error is large: look for outliers among the samples, or give more of them"
          : "");
}

}  // namespace ingot
