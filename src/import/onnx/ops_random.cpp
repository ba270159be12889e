// Random operators. A draw is a hash of the node's stream, the call's key, the counters of the
// loops around it and the element's position, so it doesn't depend on threads or on the schedule.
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

/// Names keep nodes apart, and stay the same in every compile and excerpt of the model. A `seed`
/// takes the place of the node's own names.
uint64_t stream_of(Op& op) {
  std::vector<const NodeProto*> path = op.scope().path();
  uint64_t stream = 0;
  if (op.has("seed")) {
    const bool is_whole = op.node().op_type == "Dropout";
    stream = split_mix<uint64_t>(
        1, is_whole ? op.integer("seed") : std::bit_cast<int64_t>(op.real("seed")));
    path.pop_back();
  }
  for (const NodeProto* node : path) {
    for (const std::string_view name : node->outputs) {
      stream = split_mix<uint64_t>(stream, name.size());
      for (const uint8_t byte : name) stream = split_mix<uint64_t>(stream, byte);
    }
  }
  return stream;
}

/// A uint64 that changes from call to call: the count of calls if the node has a seed, and
/// otherwise the call's seed.
Value key_of(Op& op) {
  const size_t first = op.has("seed") ? kKeyDigits : 0;
  const Values digits = transformed(part(op.graph().add_random_key(), first, first + kKeyDigits),
                                    [&](const Sym& digit) { return dim_value(op.graph(), digit); });
  return map(digits, [&](const Exprs& x) {
    Expr key = x[0].literal({DType::U64, op.has("seed") ? 0 : op.scope().context().added_seed});
    for (int k = 0; k < kKeyDigits; ++k) key = key + (cast(x[k], DType::U64) << k * kKeyDigitBits);
    return key;
  });
}

/// Draws in the working type of `type`, uniform strictly between 0 and 1. They are finest near 0,
/// so that is where the tails of other distributions come from. Those of another `use` are
/// independent.
Value uniform_draws(Op& op, const Shape& shape, DType type, uint64_t use = 0) {
  Graph& graph = op.graph();
  const uint64_t stream = split_mix(stream_of(op), use);
  Values counters{key_of(op)};
  for (const Sym& i : graph.iterations()) counters.push_back(dim_value(graph, i));
  counters.push_back(iota(graph, shape, [&](const Index& i) { return linearize(i, shape); }));
  return map(counters, [&](const Exprs& x) {
    Expr bits = x[0].literal({DType::U64, stream});
    for (const Expr counter : x) bits = split_mix(bits, cast(counter, DType::U64));
    const Expr u = cast(cast(bits >> 1 | 1, DType::I64), working_type(type)) * 0x1p-63;
    return minimum(u, 1 - (type == DType::F64 ? 0x1p-53 : 0x1p-24));
  });
}

Value uniform(Op& op, const Shape& shape, DType type) {
  const double low = op.real("low", 0);
  const double high = op.real("high", 1);
  return map(uniform_draws(op, shape, type), [&](Expr u) {
    // Half of the range can't overflow.
    const Expr y = cast(2 * (u * (high / 2 - low / 2) + low / 2), type);
    // Rounding must not reach the upper bound.
    return where(less(y, std::max(low, high)), y, low);
  });
}

/// By the Box-Muller transform.
Value normal(Op& op, const Shape& shape, DType type) {
  const Values draws{uniform_draws(op, shape, type, 0), uniform_draws(op, shape, type, 1)};
  return map(draws, [&](const Exprs& u) {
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
  return cast(less(uniform_draws(op, p.shape(), p.dtype()), cast(p, working_type(p.dtype()))),
              op.dtype("dtype", p.dtype()));
}

/// -log(1 - u), whose series keeps the precision of a small u. An AVR has no log1p.
Expr exponential(Expr u) {
  return where(less(u, 0x1p-8), u + u * u * (0.5 + u * (1.0 / 3)), -log(1 - u));
}

/// The largest logit after Gumbel noise is added has the distribution of their softmax.
Value multinomial_op(Op& op) {
  const Value logits = op.float_input(0);
  if (logits.rank() != 2) fail("the input must be [batch, classes], but is {}", logits.type());
  op.graph().require_le(1, logits.dim(1), "there must be a class to draw");
  const DType type = op.dtype("dtype", DType::I32);
  if (type != DType::I32 && type != DType::I64) fail("'dtype' must be i32 or i64, not {}", type);
  const Value draws = uniform_draws(
      op, {logits.dim(0), op.positive("sample_size", 1), logits.dim(1)}, logits.dtype());
  // Equal logits that are huge would swallow the noise.
  const Value wide = cast(logits, draws.dtype());
  const Value shifted = wide - reduce(wide, ScalarOp::Max, {1}, true);
  const Value noisy = map({unsqueeze(shifted, {1}), draws},
                          [](const Exprs& x) { return x[0] - log(exponential(x[1])); });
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
  if (!is_float(x.dtype())) fail("in training, the input must be of floats, but is {}", x.type());
  const DType type = working_type(x.dtype());
  const Value share = where(training, ratio ? cast(ratio, type) : x.literal({type, 0.5}), 0);
  const Value keep = greater(uniform_draws(op, x.shape(), type), share);
  const Value scale = 1 / (1 - share);
  return {
      map({keep, x, scale},
          [](const Exprs& e) { return cast(where(e[0], widened(e[1]) * e[2], 0), e[1].dtype()); }),
      keep};
}

}  // namespace

Family random_operators() {
  return {
      {"Bernoulli", bernoulli_op},
      {"Dropout", dropout_op},
      {"Multinomial", multinomial_op},
      {"RandomNormal", random_op<normal>},
      {"RandomNormalLike", random_like_op<normal>},
      {"RandomUniform", random_op<uniform>},
      {"RandomUniformLike", random_like_op<uniform>},
  };
}

}  // namespace ingot::onnx
