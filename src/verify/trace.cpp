#include "verify/trace.hpp"

#include <cmath>
#include <unordered_set>

#include <algorithm>
#include "base/narrow_float.hpp"
#include "verify/arithmetic.hpp"
#include "verify/closeness.hpp"

namespace ingot::verify {
namespace {

/// A smaller gain is what many nodes have.
constexpr double kMagnifyingGain = 16;

using ByName = std::unordered_map<std::string_view, double>;

double largest_among(const Names& names, const ByName& measures) {
  double largest = 0;
  for (const std::string_view name : names) largest = std::max(largest, measures.at(name));
  return largest;
}

/// A measure for each name. A run skips the views that were merged into later ones, and those get
/// the largest of what their node reads.
ByName by_name(const Model& model, const std::unordered_map<Value, double>& measured) {
  // A run also skips the rounding of halves that the next nodes take as float32.
  const auto as_computed = [&](Value x) {
    const bool is_rounding =
        x.node().as<prim::Map>() && is_narrow_float(x.dtype()) && x.node().operands.size() == 1;
    return is_rounding && !measured.contains(x) ? x.node().operands[0] : x;
  };
  ByName measures;
  const auto add = [&](std::string_view name, const Names& reads) {
    const ModelTensor* tensor = model.find(name);
    const auto found = tensor ? measured.find(as_computed(tensor->value)) : measured.end();
    const bool is_size =
        tensor && tensor->kind != ModelTensor::Kind::FromData && !is_float(tensor->value.dtype());
    measures[name] = found != measured.end() ? found->second
                     : is_size               ? 0
                                             : largest_among(reads, measures);
  };
  for (const ModelTensor& tensor : model.tensors()) {
    if (model.writer(tensor.name) < 0) add(tensor.name, {});
  }
  for (const ModelNode& node : model.nodes()) {
    for (const std::string_view name : node.writes) add(name, node.reads);
  }
  return measures;
}

}  // namespace

void NonFiniteTrace::observe(const Node& node, const Tensors& results) {
  for (const Value value : node.results()) {
    const Tensor& tensor = results[value.result()];
    bool has_nan = false;
    bool has_infinity = false;
    const auto look = [&](double x) {
      has_nan |= std::isnan(x);
      has_infinity |= std::isinf(x);
    };
    if (tensor.dtype() == DType::F32) {
      std::ranges::for_each(tensor.elements<float>(), look);
    } else if (is_float(tensor.dtype())) {
      for (int64_t i = 0; i < tensor.size(); ++i) look(get_element(tensor, i).to_double());
    }
    nans_[value] = has_nan;
    infinities_[value] = has_infinity;
  }
}

std::optional<NonFinite> NonFiniteTrace::first(const Flags& flags) const {
  const ByName nans = by_name(model_, nans_);
  const ByName infinities = by_name(model_, infinities_);
  std::unordered_set<std::string_view> reaching;
  const auto reach = [&](std::string_view name) {
    if (nans.at(name) > 0 || infinities.at(name) > 0) reaching.insert(name);
  };
  for (const NamedValue& output : model_.graph().outputs()) reach(output.name);
  for (auto node = model_.nodes().rbegin(); node != model_.nodes().rend(); ++node) {
    if (std::ranges::any_of(node->writes, [&](auto name) { return reaching.contains(name); })) {
      std::ranges::for_each(node->reads, reach);
    }
  }

  const ByName has = by_name(model_, flags);
  std::optional<NonFinite> found;
  for (const ModelTensor& tensor : model_.tensors()) {
    const int writer = model_.writer(tensor.name);
    if (has.at(tensor.name) == 0) continue;
    if (writer >= 0 && largest_among(model_.nodes()[writer].reads, has) > 0) continue;
    NonFinite here{std::string(tensor.name), model_.origin(tensor.name),
                   reaching.contains(tensor.name)};
    if (here.reaches_output) return here;
    if (!found) found = here;
  }
  return found;
}

std::optional<Rounding> trace_rounding(const Model& model, const Arithmetic& witness,
                                       std::string_view output, CoarseRoundings coarse) {
  std::unordered_map<Value, double> measured;
  DimValues rounded_dims = bind_dims(model.graph(), model.inputs());
  DimValues exact_dims = rounded_dims;
  const Arithmetic float64 = float64_arithmetic();
  Interpreter rounded(model.graph(), model.inputs(), rounded_dims, witness);
  Interpreter exact(model.graph(), model.inputs(), exact_dims, float64);
  try {
    for (const Node& node : model.graph().nodes()) {
      const Tensors& actual = rounded.step(node);
      const Tensors& expected = exact.step(node);
      for (int k = 0; k < actual.size(); ++k) {
        measured[{&node, k}] =
            node.operands.empty() ? 0 : worst_error(actual[k], expected[k]).error;
      }
    }
  } catch (const UserError&) {
    return std::nullopt;
  }
  const ByName errors = by_name(model, measured);

  // The path goes back from the output, each time to the operand with the largest error.
  std::optional<Rounding> steepest;
  double heaviest = 0;
  for (std::string_view name = output; errors.at(name) > 0 && model.writer(name) >= 0;) {
    const ModelNode& node = model.nodes()[model.writer(name)];
    if (const ModelTensor* tensor = model.find(name)) {
      const DType type = tensor->value.dtype();
      const DType float32 = coarse.has_tf32_products ? kAsPreciseAsTf32 : DType::F32;
      const DType rounded_to = is_approximate(type) && type != DType::F32 ? type : float32;
      const double before = largest_among(node.reads, errors);
      const double gain = errors.at(name) / std::max(before, unit_roundoff(rounded_to));
      // The first long sum has a large gain too, but it only starts the error.
      const double weight = errors.at(name) / std::max(before, negligible_error(rounded_to) / 4);
      using enum Rounding::Cause;
      const auto cause = !is_approximate(type)    ? NearTie
                         : gain < kMagnifyingGain ? Accumulation
                                                  : Magnification;
      if (weight > heaviest) steepest = {std::string(output), cause, node.origin, gain};
      heaviest = std::max(heaviest, weight);
    }
    if (node.reads.empty()) break;
    name = std::ranges::max(node.reads, {}, [&](std::string_view x) { return errors.at(x); });
  }
  return steepest;
}

}  // namespace ingot::verify
