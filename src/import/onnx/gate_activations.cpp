#include "import/onnx/gate_activations.hpp"

#include <cctype>

#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

struct GateFunction {
  std::string_view name;
  Expr (*formula)(Expr x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<float> alpha = std::nullopt;
  std::optional<float> beta = std::nullopt;
};

constexpr std::array<GateFunction, 11> kGateFunctions{{
    {"Affine", [](Expr x, double a, double b) { return a * x + b; }, 1, 0},
    {"Elu", [](Expr x, double a, double) { return where(less(x, 0), a * expm1(x), x); }, 1},
    {"HardSigmoid", [](Expr x, double a, double b) { return minimum(maximum(a * x + b, 0), 1); },
     0.2F, 0.5F},
    {"LeakyRelu", [](Expr x, double a, double) { return where(less(x, 0), a * x, x); }, 0.01F},
    {"Relu", [](Expr x, double, double) { return maximum(x, 0); }},
    {"ScaledTanh", [](Expr x, double a, double b) { return a * tanh(b * x); }, 1, 1},
    {"Sigmoid", [](Expr x, double, double) { return sigmoid(x); }},
    {"Softplus", [](Expr x, double, double) { return maximum(x, 0) + log1p(exp(-abs(x))); }},
    {"Softsign", [](Expr x, double, double) { return x / (1 + abs(x)); }},
    {"Tanh", [](Expr x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](Expr x, double a, double) { return where(less(x, a), 0, x); }, 1},
}};

const GateFunction& find_gate_function(std::string_view name) {
  // Some exporters write the names in lower case.
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const GateFunction& function : kGateFunctions) {
    if (std::ranges::equal(function.name, name, {}, lower, lower)) return function;
  }
  fail("the activation {} must be one of: {}", quote(name),
       fmt::join(transformed(kGateFunctions, std::mem_fn(&GateFunction::name)), ", "));
}

/// A list of alphas or betas. Only a function that has the parameter takes one from it.
class GateParameters {
 public:
  GateParameters(Op& op, std::string_view name) {
    if (op.has(name)) values_ = op.reals(name);
  }

  double next(std::optional<float> otherwise) {
    return otherwise && taken_ < values_.size() ? values_[taken_++] : otherwise.value_or(0);
  }

 private:
  std::vector<float> values_;
  size_t taken_ = 0;
};

}  // namespace

GateActivations gate_activations(Op& op, const std::vector<std::string_view>& defaults,
                                 int directions) {
  const auto names = op.has("activations") ? op.texts("activations") : joined(defaults, defaults);
  const size_t count = directions * defaults.size();
  // RNN's own default has both directions, however many it runs in.
  if (names.size() != 2 * defaults.size()) check_length("activations", names.size(), count);

  const bool clips = op.has("clip");
  const double limit = op.real("clip", 1);
  if (!(limit > 0)) fail("the attribute 'clip' must be positive, but is {}", limit);
  GateParameters alphas(op, "activation_alpha");
  GateParameters betas(op, "activation_beta");
  return transformed(part(names, 0, count), [&](std::string_view name) {
    const GateFunction& function = find_gate_function(name);
    const auto element = [=, alpha = alphas.next(function.alpha),
                          beta = betas.next(function.beta)](Expr x) {
      return function.formula(clips ? minimum(maximum(x, -limit), limit) : x, alpha, beta);
    };
    return GateActivations::value_type([=](Value x) { return map(x, element); });
  });
}

}  // namespace ingot::onnx
