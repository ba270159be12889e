// Random operators. A draw is a hash of the node's seed, the counters of the loops around it and
// the element's position, so it doesn't depend on threads, on the schedule or on earlier calls.
#include <bit>
#include <numbers>

#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

/// The number at `position` in the sequence of SplitMix64 that starts from `state`.
template <typename T>
T split_mix(const T& state, const T& position) {
  T x = state + (position + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// Without a `seed`, the output's name keeps nodes apart.
uint64_t seed_of(Op& op) {
  if (op.has("seed")) {
    const bool is_whole = op.node().op_type == "Dropout";
    return split_mix<uint64_t>(
        0, is_whole ? op.integer("seed") : std::bit_cast<int64_t>(op.real("seed")));
  }
  // The names in a function are the same in each of its calls.
  uint64_t seed = op.scope().context().calls_imported;
  if (op.output_count() == 0) return seed;
  for (const uint8_t byte : op.node().outputs[0]) seed = split_mix<uint64_t>(seed, byte);
  return seed;
}

/// Float64 draws, uniform strictly between 0 and 1. Those of another `stream` are independent.
Value uniform_draws(Op& op, const Shape& shape, uint64_t stream = 0) {
  Graph& graph = op.graph();
  const uint64_t seed = split_mix(seed_of(op), stream);
  Values counters =
      transformed(graph.iterations(), [&](const Sym& i) { return dim_value(graph, i); });
  counters.push_back(iota(graph, shape, [&](const Index& i) { return linearize(i, shape); }));
  return map(counters, [&](const Exprs& x) {
    Expr bits = x[0].literal({DType::U64, seed});
    for (const Expr counter : x) bits = split_mix(bits, cast(counter, DType::U64));
    return (cast(cast(bits >> 12, DType::I64), DType::F64) + 0.5) * 0x1p-52;
  });
}

Value uniform(Op& op, const Shape& shape, DType type) {
  const double low = op.real("low", 0);
  const double high = op.real("high", 1);
  return map(uniform_draws(op, shape), [&](Expr u) {
    const Expr y = cast(u * (high - low) + low, type);
    // Rounding must not reach the upper bound.
    return where(equal(y, high), low, y);
  });
}

/// By the Box-Muller transform.
Value normal(Op& op, const Shape& shape, DType type) {
  return map({uniform_draws(op, shape, 0), uniform_draws(op, shape, 1)}, [&](const Exprs& u) {
    const Expr standard = sqrt(-2 * log(u[0])) * cos(2 * std::numbers::pi * u[1]);
    return cast(standard * op.real("scale", 1) + op.real("mean", 0), type);
  });
}

using Distribution = Value (*)(Op&, const Shape&, DType);

DType float_dtype(Op& op, DType otherwise) {
  const DType type = op.dtype("dtype", otherwise);
  if (!is_float(type)) fail("'dtype' must be a float type, not {}", type);
  return type;
}

template <Distribution kDraw>
Value random_op(Op& op) {
  const Shape shape = to_shape(op.integers("shape"));
  check_rank(shape.size());
  for (const Sym& size : shape) op.graph().require_le(0, size, "'shape' has a negative size");
  return kDraw(op, shape, float_dtype(op, DType::F32));
}

template <Distribution kDraw>
Value random_like_op(Op& op) {
  const Value x = op.input(0);
  return kDraw(op, x.shape(), float_dtype(op, x.dtype()));
}

Value bernoulli_op(Op& op) {
  const Value p = op.float_input(0);
  return cast(less(uniform_draws(op, p.shape()), cast(p, DType::F64)),
              op.dtype("dtype", p.dtype()));
}

/// The largest logit after Gumbel noise is added has the distribution of their softmax.
Value multinomial_op(Op& op) {
  const Value logits = op.float_input(0);
  if (logits.rank() != 2) fail("the input must be [batch, classes], but is {}", logits.type());
  op.graph().require_le(1, logits.dim(1), "there must be a class to draw");
  const DType type = op.dtype("dtype", DType::I32);
  if (type != DType::I32 && type != DType::I64) fail("'dtype' must be i32 or i64, not {}", type);
  const Value draws =
      uniform_draws(op, {logits.dim(0), op.positive("sample_size", 1), logits.dim(1)});
  // Equal logits that are huge would swallow the noise.
  const Value wide = cast(logits, DType::F64);
  const Value shifted = wide - reduce(wide, ScalarOp::Max, {1}, true);
  const Value noisy =
      map({unsqueeze(shifted, {1}), draws}, [](const Exprs& x) { return x[0] - log(-log(x[1])); });
  return cast(arg_extreme(noisy, ScalarOp::Max, 2, false), type);
}

Values dropout_op(Op& op) {
  const Value x = op.input(0);
  op.ignore({"ratio", "seed", "is_test"});
  const Value ratio = op.optional_scalar(1);
  const Value training = op.optional_scalar(2);
  const auto known = training ? op.statics().tensor(training) : std::nullopt;
  if (!training || (known && get_element(*known, 0).bits() == 0)) {
    return {x, full(op.graph(), x.shape(), Scalar(op.opset() < 10 ? x.dtype() : DType::Bool, 1))};
  }
  const Value share =
      where(training, ratio ? cast(ratio, DType::F64) : x.literal({DType::F64, 0.5}), 0);
  const Value keep = greater(uniform_draws(op, x.shape()), share);
  const Value scale = cast(1 / (1 - share), working_type(x.dtype()));
  return {
      map({keep, x, scale},
          [](const Exprs& e) { return cast(where(e[0], widened(e[1]) * e[2], 0), e[1].dtype()); }),
      keep};
}

}  // namespace

Family random_operators() {
  constexpr std::string_view kNote = "Every call gives the same draws.";
  return {
      {"Bernoulli", bernoulli_op, kNote},
      {"Dropout", dropout_op, "In training mode, every call gives the same draws."},
      {"Multinomial", multinomial_op, kNote},
      {"RandomNormal", random_op<normal>, kNote},
      {"RandomNormalLike", random_like_op<normal>, kNote},
      {"RandomUniform", random_op<uniform>, kNote},
      {"RandomUniformLike", random_like_op<uniform>, kNote},
  };
}

}  // namespace ingot::onnx
