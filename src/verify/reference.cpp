#include "verify/reference.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "verify/arithmetic.hpp"
#include "verify/closeness.hpp"

namespace ingot::verify {
namespace {

/// A few runs only sample the spread.
constexpr double kSpreadMargin = 4;
/// A pair of runs misses a near tie about once in twenty.
constexpr int kIdlePairs = 3;
constexpr int kMaxNoisyRuns = 32;
constexpr double kOtherSystemsAbsoluteError = 1e-6;

std::vector<int64_t> index_at(int64_t position, const Tensor& tensor) {
  const Index index = delinearize(position, to_shape(tensor.shape()));
  return transformed(index, [](const Sym& x) { return x.constant_term(); });
}

}  // namespace

Reference::Reference(const Graph& graph, Tensors inputs, const Observer& observer)
    : graph_(graph), inputs_(std::move(inputs)), spreads_(graph.outputs().size()) {
  DimValues dims = bind_dims(graph, inputs_);
  const Arithmetic plain;
  Interpreter interpreter(graph, inputs_, dims, plain);
  for (const Node& node : graph.nodes()) {
    const Tensors& results = interpreter.step(node);
    if (observer && !results.empty()) observer(node, results);
  }
  outputs_ = interpreter.finish();
}

std::optional<Tensors> Reference::try_run(const Graph& graph, const Arithmetic& arithmetic) const {
  try {
    return interpret(graph, inputs_, arithmetic);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

const Tensors& Reference::float64_outputs() {
  if (!float64_outputs_)
    float64_outputs_ = try_run(graph_, float64_arithmetic()).value_or(Tensors{});
  return *float64_outputs_;
}

void Reference::prepare_noisy_runs() {
  for (const Rewrite& rewrite : rewrites_) rewritten_ = rewrite(rewritten_ ? *rewritten_ : graph_);
  const std::optional<Tensors> quiet = rewritten_ ? try_run(*rewritten_, {}) : std::nullopt;
  const auto shape = std::mem_fn(&Tensor::shape);
  if (!quiet || transformed(*quiet, shape) != transformed(outputs_, shape)) rewritten_.reset();
  quiet_outputs_ = rewritten_ ? *quiet : outputs_;
}

void Reference::add_noisy_run() {
  if (noisy_runs_ == 0) prepare_noisy_runs();
  const int seed = noisy_runs_++;
  const std::optional<Tensors> noisy =
      try_run(rewritten_ ? *rewritten_ : graph_, noisy_arithmetic(seed, coarse_));
  for (size_t k = 0; noisy && k < outputs_.size(); ++k) {
    Spread& spread = spreads_[k];
    if ((*noisy)[k].shape() != outputs_[k].shape()) {
      spread.reshaping_seed = seed;
      continue;
    }
    spread.distances.resize(outputs_[k].size());
    spread.seeds.resize(outputs_[k].size());
    for (int64_t i = 0; i < outputs_[k].size(); ++i) {
      const double moved = distance(get_element((*noisy)[k], i), get_element(quiet_outputs_[k], i));
      if (moved <= spread.distances[i]) continue;
      spread.distances[i] = moved;
      spread.seeds[i] = seed;
    }
  }
}

bool Reference::explain(const std::function<size_t()>& unexplained) {
  size_t left = unexplained();
  for (int idle = 0; left > 0 && idle < kIdlePairs && noisy_runs_ < kMaxNoisyRuns;) {
    add_noisy_run();
    add_noisy_run();
    const size_t before = std::exchange(left, unexplained());
    idle = left <= before / 2 ? 0 : idle + 1;
  }
  return left == 0;
}

std::optional<Difference> Reference::compare(int output, const Tensor& actual, Source source) {
  const Tensor& expected = outputs_[output];
  const Spread& spread = spreads_[output];
  Difference difference{.tensor = graph_.outputs()[output].name,
                        .actual_type = type_of(actual),
                        .expected_type = type_of(expected)};
  const auto float64_output = [&] {
    const Tensors& all = float64_outputs();
    return !all.empty() && all[output].shape() == actual.shape() ? &all[output] : nullptr;
  };
  if (actual.shape() != expected.shape()) {
    const Shape& shape = graph_.outputs()[output].value.shape();
    const bool may_vary = actual.shape().size() == shape.size() && !product(shape).is_constant();
    if (may_vary && explain([&] { return spread.reshaping_seed ? 0 : 1; })) return std::nullopt;
    return difference;
  }

  const bool is_foreign = source == Source::OtherSystem && is_approximate(expected.dtype());
  const auto allowed = is_foreign ? notable_error : negligible_error;
  const double relative = std::max(allowed(expected.dtype()), allowed(actual.dtype()));
  const double absolute = is_foreign ? kOtherSystemsAbsoluteError : 0;
  const Scale scale(expected, expected.dtype());
  const auto excess = [&](const Tensor& other, int64_t i) {
    const Scalar right = get_element(other, i);
    return distance(get_element(actual, i), right) - absolute - relative * scale.at(right);
  };
  std::vector<int64_t> suspects;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (excess(expected, i) > 0) suspects.push_back(i);
  }
  if (suspects.empty()) return std::nullopt;

  // What is no further from the float64 run than the interpreter is can't be a fault.
  const Tensor* exact = float64_output();
  std::erase_if(suspects, [&](int64_t i) {
    if (!exact) return false;
    const double own = distance(get_element(expected, i), get_element(*exact, i));
    return excess(*exact, i) <= (std::isfinite(own) && is_approximate(expected.dtype()) ? own : 0);
  });
  const bool is_rounding = explain([&] {
    if (spread.distances.empty()) return suspects.size();
    const double usual = typical(actual.size(), [&](int64_t i) { return spread.distances[i]; });
    std::erase_if(suspects, [&](int64_t i) {
      return excess(expected, i) <= kSpreadMargin * (spread.distances[i] + usual);
    });
    return suspects.size();
  });
  if (is_rounding) return std::nullopt;

  const int64_t worst =
      std::ranges::max(suspects, {}, [&](int64_t i) { return excess(expected, i); });
  difference.count = std::ssize(suspects);
  difference.worst = {index_at(worst, actual), get_element(actual, worst),
                      get_element(expected, worst),
                      exact ? std::optional(get_element(*exact, worst)) : std::nullopt};
  return difference;
}

std::optional<Difference> Reference::first_difference(const Tensors& actual) {
  for (int output = 0; output < actual.size(); ++output) {
    if (auto difference = compare(output, actual[output])) return difference;
  }
  return std::nullopt;
}

Arithmetic Reference::witness(int output, int64_t position) {
  const Tensor& plain = outputs_[output];
  const Spread& spread = spreads_[output];
  const double own_error = worst_error(plain, float64_outputs()[output]).error;
  if (own_error > notable_error(plain.dtype())) return {};
  if (spread.reshaping_seed) return noisy_arithmetic(*spread.reshaping_seed, coarse_);
  return noisy_arithmetic(position < spread.seeds.size() ? spread.seeds[position] : 0, coarse_);
}

}  // namespace ingot::verify
