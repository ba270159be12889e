// Random operators.
#include <bit>

#include "import/onnx/operators.hpp"
#include "ops/random_draws.hpp"

namespace ingot::onnx {
namespace {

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
    for (const std::string_view name : node->outputs) stream = named_stream(stream, name);
  }
  return stream;
}

/// A node that has a seed ignores the call's.
RandomDraws draws_of(Op& op) {
  return {op.has("seed") ? call_key(op.graph(), CallKey::Count)
                         : call_key(op.graph(), CallKey::Seed, op.scope().context().added_seed),
          stream_of(op)};
}

Value uniform(Op& op, const Shape& shape, DType type) {
  const double low = op.real("low", 0);
  const double high = op.real("high", 1);
  return map(draws_of(op).uniform(shape, type), [&](Expr u) {
    // Half of the range can't overflow.
    const Expr y = cast(2 * (u * (high / 2 - low / 2) + low / 2), type);
    // Rounding must not reach the upper bound.
    return where(less(y, std::max(low, high)), y, low);
  });
}

Value normal(Op& op, const Shape& shape, DType type) {
  return map(draws_of(op).normal(shape, type), [&](Expr standard) {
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
  return cast(less(draws_of(op).uniform(p.shape(), p.dtype()), cast(p, working_type(p.dtype()))),
              op.dtype("dtype", p.dtype()));
}

/// The largest logit after Gumbel noise is added has the distribution of their softmax.
Value multinomial_op(Op& op) {
  const Value logits = op.float_input(0);
  if (logits.rank() != 2) fail("the input must be [batch, classes], but is {}", logits.type());
  op.graph().require_le(1, logits.dim(1), "there must be a class to draw");
  const DType type = op.dtype("dtype", DType::I32);
  if (type != DType::I32 && type != DType::I64) fail("'dtype' must be i32 or i64, not {}", type);
  const Value draws = draws_of(op).exponential(
      {logits.dim(0), op.positive("sample_size", 1), logits.dim(1)}, logits.dtype());
  // Equal logits that are huge would swallow the noise.
  const Value wide = cast(logits, draws.dtype());
  const Value shifted = wide - reduce(wide, ScalarOp::Max, {1}, true);
  const Value noisy =
      map({unsqueeze(shifted, {1}), draws}, [](const Exprs& x) { return x[0] - log(x[1]); });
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
  const Value keep = greater(draws_of(op).uniform(x.shape(), type), share);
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
