// Batch normalisation. Narrow floats are computed in float32.
#include "import/mlir/elements.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

/// The first operand, and the other values as they broadcast to it.
class Batch {
 public:
  explicit Batch(const Op& op)
      : op_(op),
        x_(floats(0)),
        axis_(op.axis("feature_index", x_.rank())),
        others_(other_axes({axis_}, x_.rank())) {}

  Value x() const { return x_; }
  Value like_x(int position) const { return with_shape(floats(position), x_.shape()).real; }
  Value features(int position) const {
    return unsqueeze(with_shape(floats(position), {x_.dim(axis_)}).real, others_);
  }

  Value sum_of(Value y) const { return sum(y, others_, true); }
  Value mean_of(Value y) const { return mean(y, others_, true); }
  Value deviation(Value variance) const {
    return sqrt(variance + parse_scalar(op_.attribute("epsilon").text, DType::F32).to_double());
  }
  Value normalized(Value middle, Value variance) const {
    return (x_ - middle) / deviation(variance);
  }

  Item result(Value y) const { return cast(y, op_.input(0).dtype()); }
  Item result_for_features(Value y) const { return result(squeeze(y, others_)); }

 private:
  Value floats(int position) const {
    const Value y = op_.real(position);
    if (!is_float(y.dtype()) || y.dtype() != op_.input(0).dtype())
      fail("its operands must be floats of one type, but one is {}", op_.input(position));
    return widen(y);
  }

  const Op& op_;
  Value x_;
  int axis_;
  Axes others_;
};

Item inference_op(Op& op) {
  const Batch batch(op);
  const Value normalized = batch.normalized(batch.features(3), batch.features(4));
  return batch.result(batch.features(1) * normalized + batch.features(2));
}

Items training_op(Op& op) {
  const Batch batch(op);
  const Value middle = batch.mean_of(batch.x());
  const Value variance = batch.mean_of((batch.x() - middle) * (batch.x() - middle));
  return {batch.result(batch.features(1) * batch.normalized(middle, variance) + batch.features(2)),
          batch.result_for_features(middle), batch.result_for_features(variance)};
}

Items gradient_op(Op& op) {
  const Batch batch(op);
  const Value variance = batch.features(3);
  const Value normalized = batch.normalized(batch.features(2), variance);
  const Value given = batch.like_x(4);
  const Value centered =
      given - batch.mean_of(given) - normalized * batch.mean_of(given * normalized);
  return {batch.result(batch.features(1) / batch.deviation(variance) * centered),
          batch.result_for_features(batch.sum_of(given * normalized)),
          batch.result_for_features(batch.sum_of(given))};
}

}  // namespace

Family batch_norm_operators() {
  return {{"stablehlo.batch_norm_grad", gradient_op},
          {"stablehlo.batch_norm_inference", inference_op},
          {"stablehlo.batch_norm_training", training_op}};
}

}  // namespace ingot::mlir
