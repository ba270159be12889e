#include "verify/arithmetic.hpp"

#include <bit>
#include <cfloat>
#include <cmath>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "graph/eval/semantics.hpp"
#include "kernels/lower.hpp"
#include "schedule/long_sums.hpp"

namespace ingot::verify {
namespace {

DType widened(DType type) { return is_approximate(type) ? DType::F64 : type; }

Tensor converted(const Tensor& tensor, DType type) {
  if (tensor.dtype() == type) return tensor;
  Tensor result(type, tensor.shape());
  if (tensor.dtype() == DType::F32 && type == DType::F64) {
    std::ranges::copy(tensor.elements<float>(), result.elements<double>().begin());
    return result;
  }
  for (int64_t i = 0; i < tensor.size(); ++i)
    set_element(result, i, get_element(tensor, i).cast(type));
  return result;
}

/// The scalar function of a primitive, if it has one.
template <typename AnyPrimitive>
auto* function_in(AnyPrimitive& primitive) {
  using Function =
      std::conditional_t<std::is_const_v<AnyPrimitive>, const ScalarFunction, ScalarFunction>;
  return std::visit(
      [](auto& x) -> Function* {
        if constexpr (requires { x.function; }) return &x.function;
        if constexpr (requires { x.combiner; }) return &x.combiner;
        if constexpr (requires { x.before; }) return &x.before;
        return nullptr;
      },
      primitive);
}

bool has_step(const Node& node, ScalarOp op) {
  const ScalarFunction* function = function_in(node.primitive);
  return function && std::ranges::count(function->steps, op, &ScalarFunction::Step::op) > 0;
}

/// A node outside any graph. Its operands give only their shapes.
Node widened(Node node) {
  const auto widen = [](Scalar& x) { x = x.cast(widened(x.dtype())); };
  for (TensorType& type : node.types) type.dtype = widened(type.dtype);
  if (ScalarFunction* function = function_in(node.primitive)) {
    for (DType& type : function->parameters) type = widened(type);
    for (auto& step : function->steps) widen(step.literal);
  }
  std::visit(
      [&](auto& x) {
        if constexpr (requires { x.identity; }) std::ranges::for_each(x.identity, widen);
        if constexpr (requires { x.fill; }) {
          if (x.fill) widen(*x.fill);
        }
      },
      node.primitive);
  return node;
}

/// A kernel may count on its own rounding to pass a check or to end a loop. It then keeps that.
Tensors compute_kernel(const Node& node, std::span<const Tensor> operands, const DimValues& dims,
                       const kernels::Rounding& rounding) {
  Tensors own(operands.begin(), operands.end());
  for (size_t k = 0; k < own.size(); ++k) own[k] = converted(own[k], node.operands[k].dtype());
  const Tensors plain =
      transformed(node.types, [&](const TensorType& x) { return allocate(x, dims); });
  const int64_t iterations = kernels::interpret(node, joined(own, plain));
  try {
    Tensors results = transformed(
        plain, [&](const Tensor& x) { return Tensor(rounding.type_for(x.dtype()), x.shape()); });
    kernels::interpret(node, joined(Tensors(), operands, results), rounding, 4 * iterations + 4096);
    return results;
  } catch (const UserError&) {
    return transformed(plain,
                       [&](const Tensor& x) { return converted(x, rounding.type_for(x.dtype())); });
  }
}

Tensors compute_in_float64(const Node& node, std::span<const Tensor> operands,
                           const DimValues& dims) {
  if (kernels::is_kernel(node))
    return compute_kernel(node, operands, dims, {[](DType x) { return widened(x); }});
  // The bits of a float mean something only in its own type, and a user's code may take no other.
  const bool reads_bits = has_step(node, ScalarOp::Bitcast) || node.as<prim::Extern>();
  Tensors own(operands.begin(), operands.end());
  for (size_t k = 0; reads_bits && k < own.size(); ++k)
    own[k] = converted(own[k], node.operands[k].dtype());
  return transformed(compute_elements(reads_bits ? node : widened(node), own, dims),
                     [](const Tensor& x) { return converted(x, widened(x.dtype())); });
}

/// How many roundings an operation's error is worth.
int roundings_in(ScalarOp op, DType type) {
  using enum ScalarOp;
  if (!is_approximate(type)) return 0;
  if (op == Cast) return type == DType::F64 ? 0 : 1;
  if (contains(std::array{Add, Sub, Mul, Div, Fma, Sqrt}, op)) return 1;
  return op >= Pow && op <= Atanh ? 4 : 0;
}

/// The type of 16 bits that `x` was widened from, if any.
std::optional<DType> half_behind(Value x) {
  const Node& node = behind_views(x).node();
  const auto* map = node.as<prim::Map>();
  const bool widens = map && node.operands.size() == 1 && map->function.steps.size() == 1 &&
                      is_half(node.operands[0].dtype());
  return widens ? std::optional(node.operands[0].dtype()) : std::nullopt;
}

/// A type with as many bits as the target keeps of a node's operand, if it rounds that.
std::optional<DType> narrow_type_of_operand(const Node& node, int k, CoarseRoundings coarse) {
  if (!node.as<prim::Contract>() || node.operands[k].dtype() != DType::F32 ||
      half_behind(node.operands[k]))
    return std::nullopt;
  // Attention's weights are computed in float32, and its values are no constants.
  const bool may_be_weights = k == 0 && !node.operands[1].node().is_fixed &&
                              !behind_views(node.operands[0]).node().as<prim::Input>();
  if (coarse.has_narrow_attention_weights && may_be_weights) {
    if (const std::optional<DType> half = half_behind(node.operands[1])) return half;
  }
  return coarse.has_tf32_products ? std::optional(kAsPreciseAsTf32) : std::nullopt;
}

class Noise {
 public:
  Noise(int seed, CoarseRoundings coarse)
      : state_(static_cast<uint64_t>(seed / 2) << 48), sign_(seed % 2 ? -1 : 1), coarse_(coarse) {}

  Tensors operator()(const Node& node, std::span<const Tensor> operands, const DimValues& dims) {
    if (const auto* map = node.as<prim::Map>()) return {compute_map(map->function, operands)};
    if (kernels::is_kernel(node)) return shaken_kernel(node, operands, dims);
    const bool accumulates =
        node.as<prim::Contract>() || has_step(node, ScalarOp::Add) || has_step(node, ScalarOp::Mul);
    if (!accumulates) return compute_elements(node, operands, dims);

    // Errors in the terms stand for a sum that cancels, and errors in the result for one that
    // grows.
    // Those of equal terms all fall the same way, and add up faster than random ones.
    const double terms = std::min<double>(terms_in(node, operands), kLongestPlainSum);
    const double roundings = 1 + std::sqrt(terms) / 2;
    const Tensors shaken_operands = transformed(sequence(0, operands.size()), [&](int k) {
      const std::optional<DType> narrow = narrow_type_of_operand(node, k, coarse_);
      return shaken(narrow ? as_if_rounded(operands[k], *narrow) : operands[k], roundings);
    });
    return transformed(compute_elements(node, shaken_operands, dims),
                       [&](const Tensor& x) { return shaken(x, roundings + terms / 256); });
  }

 private:
  static constexpr double kExaggeration = 8;
  /// Longer sums are added in runs, and lose no more than these do.
  static constexpr int64_t kLongestPlainSum = schedule::kLongestRunOfProducts;

  static double terms_in(const Node& node, std::span<const Tensor> operands) {
    const auto* contract = node.as<prim::Contract>();
    const auto* reduce = node.as<prim::Reduce>();
    const int rank = contract                ? contract->reduce_rank
                     : reduce                ? reduce->rank
                     : node.as<prim::Scan>() ? 1
                                             : 0;
    const std::vector<int64_t>& shape = operands[0].shape();
    return std::accumulate(shape.end() - rank, shape.end(), 1.0, std::multiplies());
  }

  /// A narrow type is computed in float32, and then rounded once.
  static double amplitude(DType type, double roundings) {
    const DType computed = type == DType::F64 ? type : DType::F32;
    return std::max(kExaggeration * roundings * unit_roundoff(computed), unit_roundoff(type));
  }

  /// Uniform from -1 to 1.
  double draw_from(uint64_t& state) const {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (state ^ state >> 32) * 0x9e3779b97f4a7c15U;
    return sign_ * 0x1p-63 * static_cast<double>(static_cast<int64_t>(mixed));
  }
  double draw() { return draw_from(state_); }

  /// Numbers that round to the same get the same error, since theirs don't cancel in a sum either.
  Tensor as_if_rounded(const Tensor& floats, DType narrow) {
    draw();
    const int dropped_bits = FLT_MANT_DIG - 1 - narrow_float(narrow).mantissa_bits;
    const double size = unit_roundoff(narrow);
    const auto with_error = [&](float x) {
      const uint32_t kept = ((std::bit_cast<uint32_t>(x) >> (dropped_bits - 1)) + 1) / 2;
      uint64_t state = state_ + kept;
      return static_cast<float>(x * (1 + size * draw_from(state)));
    };
    Tensor result(DType::F32, floats.shape());
    std::ranges::transform(floats.elements<float>(), result.elements<float>().begin(), with_error);
    return result;
  }

  Tensor shaken(const Tensor& tensor, double roundings) {
    const DType type = tensor.dtype();
    if (!is_approximate(type)) return tensor;
    const double size = amplitude(type, roundings);
    Tensor result(type, tensor.shape());
    if (type == DType::F32) {
      std::ranges::transform(tensor.elements<float>(), result.elements<float>().begin(),
                             [&](double x) { return static_cast<float>(x * (1 + size * draw())); });
      return result;
    }
    for (int64_t i = 0; i < tensor.size(); ++i) {
      set_element(result, i, {type, get_element(tensor, i).to_double() * (1 + size * draw())});
    }
    return result;
  }

  /// An exact result stays exact, as sizes and indices are often computed in floats.
  static Scalar with_error(ScalarOp op, std::span<const Scalar> operands, Scalar result,
                           double error) {
    const double a = operands[0].to_double();
    const double b = operands[operands.size() / 2].to_double();
    const double wide =
        op == ScalarOp::Cast ? a : info(op).on_floats(a, b, operands.back().to_double());
    const bool is_exact =
        wide == (result.dtype() == DType::F64 ? std::trunc(wide) : result.to_double());
    if (is_exact || !std::isfinite(wide)) return result;
    const double scale = op == ScalarOp::Fma ? std::abs(a * b) + std::abs(wide) : wide;
    return {result.dtype(), wide + scale * error};
  }

  /// Each step gets an error, as a function may cancel within itself.
  Tensor compute_map(const ScalarFunction& function, std::span<const Tensor> operands) {
    const auto amplitudes = transformed(function.steps, [](const ScalarFunction::Step& step) {
      const int roundings = step.operands.empty() ? 0 : roundings_in(step.op, step.dtype());
      return roundings == 0 ? 0 : amplitude(step.dtype(), roundings);
    });
    Tensor result(function.slot_type(function.results[0]), operands[0].shape());
    std::vector<Scalar> slots(operands.size());
    for (int64_t i = 0; i < result.size(); ++i) {
      for (size_t k = 0; k < operands.size(); ++k) slots[k] = get_element(operands[k], i);
      run_function(function, slots, [&](size_t step, std::span<const Scalar> in, Scalar out) {
        return amplitudes[step] == 0
                   ? out
                   : with_error(function.steps[step].op, in, out, amplitudes[step] * draw());
      });
      set_element(result, i, slots[function.results[0]]);
    }
    return result;
  }

  Tensors shaken_kernel(const Node& node, std::span<const Tensor> operands, const DimValues& dims) {
    const auto adjust = [&](ScalarOp op, std::span<const Scalar> in, Scalar out) {
      const int roundings = roundings_in(op, out.dtype());
      return roundings == 0 ? out
                            : with_error(op, in, out, amplitude(out.dtype(), roundings) * draw());
    };
    return compute_kernel(node, operands, dims, {.adjust = adjust});
  }

  uint64_t state_;
  double sign_;
  CoarseRoundings coarse_;
};

}  // namespace

bool is_approximate(DType type) { return is_float(type) && size_of(type) > 1; }

double unit_roundoff(DType type) {
  if (is_narrow_float(type)) return std::ldexp(0.5, -narrow_float(type).mantissa_bits);
  return type == DType::F64 ? 0x1p-53 : 0x1p-24;
}

Arithmetic float64_arithmetic() { return compute_in_float64; }

CoarseRoundings coarse_roundings_of(const Core& core) {
  return {.has_tf32_products = core.rounds_to_tf32, .has_narrow_attention_weights = core.is_gpu()};
}

Arithmetic noisy_arithmetic(int seed, CoarseRoundings coarse) { return Noise(seed, coarse); }

}  // namespace ingot::verify
