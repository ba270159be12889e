#include "ingot/nn/checks.hpp"

#include <fmt/ranges.h>

#include "base/compare.hpp"
#include "base/complex.hpp"
#include "base/narrow_float.hpp"
#include "ingot/device.hpp"
#include "nn/tracing.hpp"

namespace ingot::nn {
namespace {

constexpr int64_t kNeighbours = 2;

std::string text_of_element(const Tensor& tensor, int64_t at) {
  if (!is_complex(tensor.dtype())) return get_element(tensor, at).str();
  const Tensor parts = as_parts(tensor);
  return fmt::format("({},{})", get_element(parts, 2 * at), get_element(parts, 2 * at + 1));
}

std::string describe_place(const Tensor& actual, const Tensor& expected, int64_t at) {
  const Index index = delinearize(at, to_shape(actual.shape()));
  const int64_t first = std::max<int64_t>(at - kNeighbours, 0);
  const auto around = [&](const Tensor& tensor) {
    return transformed(sequence(0, std::min(at + kNeighbours + 1, tensor.size()) - first),
                       [&](int i) {
                         const std::string text = text_of_element(tensor, first + i);
                         return first + i == at ? ">" + text + "<" : text;
                       });
  };
  return fmt::format("at [{}]:\n    actual:   {}\n    expected: {}", fmt::join(index, ", "),
                     fmt::join(around(actual), " "), fmt::join(around(expected), " "));
}

}  // namespace

std::string describe_difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!(tolerance >= 0)) fail("the tolerance must not be negative");
  if (actual.device().type != INGOT_CPU || expected.device().type != INGOT_CPU)
    return describe_difference(to_device(actual, DeviceKind::Cpu),
                               to_device(expected, DeviceKind::Cpu), tolerance);
  if (actual.shape() != expected.shape() ||
      (actual.dtype() != expected.dtype() &&
       !(is_half(actual.dtype()) && is_half(expected.dtype()))))
    return fmt::format("the shapes or types differ: it is {}, and {} was expected", Shape(actual),
                       Shape(expected));

  const bool is_exact = !is_float(part_type(actual.dtype()));
  const Allowance relative = [&](double a, double b) { return tolerance * std::max({a, b, 0.5}); };
  const auto [count, first, worst_ratio, worst] =
      compare(actual, expected, is_exact ? no_allowance : relative);
  if (count == 0) return "";
  return fmt::format(
      "{} of {} elements differ{}\n  the first {}\n  the worst {}", count, actual.size(),
      is_exact ? "" : fmt::format(" by more than the tolerance {}", tolerance),
      describe_place(actual, expected, first), describe_place(actual, expected, worst));
}

LayerCheck compare_layer(const Platform& platform, const Function& layer,
                         const WeightStore& weights, const WeightStore& activations,
                         const std::string& name, double tolerance, const std::string& outputs) {
  const std::string prefix = name.empty() ? "" : name + ".";
  const std::string results = outputs.empty()                          ? prefix + "out"
                              : activations.contains(outputs + ".out") ? outputs + ".out"
                                                                       : outputs;
  const size_t given = activations[prefix + "in"].count();
  const size_t recorded = activations[results].count();
  if (given < layer.fewest || recorded == 0) {
    try {
      activations.tensor(given < layer.fewest ? fmt::format("{}in.{}", prefix, given)
                                              : results + ".0");
    } catch (const UserError& error) {
      return {{fmt::format("nothing of the layer {} was compared: {}", quote(name), error.what())}};
    }
  }

  LayerCheck check;
  const auto warn = [&](const char* what, size_t own, size_t theirs) {
    if (own != theirs)
      check.warnings.push_back(fmt::format("the layer {} has {} {}, and the activations have {}",
                                           quote(name), own, what, theirs));
  };
  const auto inputs = transformed(sequence(0, std::min(given, layer.most)), [&](int i) {
    return activations.tensor(fmt::format("{}in.{}", prefix, i));
  });
  warn("inputs", inputs.size(), given);
  const std::vector<Tensor> actual = with_context(
      [&] { return "the layer " + quote(name); },
      [&] {
        const Model model = platform.load(
            {layer, transformed(inputs, [](const Tensor& x) { return Argument(Shape(x)); })},
            weights);
        // The layer may write to them.
        return model(
            transformed(inputs, [](const Tensor& x) { return *constant(x).state().elements; }));
      });
  warn("outputs", actual.size(), recorded);

  if (actual.empty())
    check.failures.push_back(
        fmt::format("nothing of the layer {} was compared: it has no outputs", quote(name)));
  for (size_t i = 0; i < std::min(actual.size(), recorded); ++i) {
    const std::string key = fmt::format("{}.{}", results, i);
    const std::string difference =
        describe_difference(actual[i], activations.tensor(key), tolerance);
    if (!difference.empty())
      check.failures.push_back(
          fmt::format("the layer {} departs from {}: {}", quote(name), printable(key), difference));
  }
  return check;
}

}  // namespace ingot::nn
