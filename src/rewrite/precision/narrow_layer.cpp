// A layer in narrow numbers. The scales of its activations are found as the model runs, one for
// each row, or for each image where windows overlap. So no input saturates, however unlike the
// samples it is, and none depends on the rest of its batch.
#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"
#include "rewrite/precision/rounded_weights.hpp"
#include "rewrite/sign.hpp"
#include "rewrite/weights/known_weights.hpp"

namespace ingot {
namespace {

/// On BERT and ViT, 16 parts take two fifths to a half off the error of int8, and 64 little more.
constexpr int kMixedParts = 16;
/// With fewer channels or outputs, mixing would take a large share of the product's time.
constexpr int64_t kFewestChannelsToMix = 256;
/// Activations have outliers, so of the 31 bits of a sum they get this many times the weights'
/// range.
constexpr double kRangeOverWeights = 16;

/// A layer's input as integers: x = (codes - zero) * scales.
struct RoundedInput {
  Value codes;
  Scalar zero;
  /// They broadcast to the result.
  Value scales;
};

Value vector_constant(Graph& graph, const std::vector<float>& numbers) {
  const Tensor tensor(DType::F32, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.elements<float>().begin());
  return constant(graph, tensor);
}

Value apply(const InputTransform& transform, Value x) {
  Graph& graph = x.graph();
  const std::vector<float> shifts = transformed(sequence(0, transform.factors.size()), [&](int c) {
    return -transform.centers[c] * transform.factors[c];
  });
  const Values terms{x, vector_constant(graph, transform.factors), vector_constant(graph, shifts)};
  const auto affine = [](const Values& in) {
    return map(in, [](const Exprs& e) { return fma(e[0], e[1], e[2]); });
  };
  if (transform.parts == 1)
    return std::ranges::count(shifts, 0) == std::ssize(shifts) ? x * terms[1] : affine(terms);

  const Sym size = x.dim(-1) / transform.parts;
  Values parts = transformed(sequence(0, transform.parts), [&](int i) {
    return affine(
        transformed(terms, [&](Value y) { return unsqueeze(slice(y, -1, i * size, size), {-2}); }));
  });
  hadamard(transform.parts, [&](int a, int b) {
    std::tie(parts[a], parts[b]) = std::pair{parts[a] + parts[b], parts[a] - parts[b]};
  });
  return reshape({&graph.add(prim::Concat{x.rank() - 1, true}, parts), 0}, x.shape());
}

class NarrowLayer {
 public:
  NarrowLayer(const Layer& layer, Value input)
      : layer_(layer), graph_(input.graph()), x_(layer.channels_last(input)) {
    const auto* convolution = layer.products[0]->as<composites::Convolution>();
    is_convolution_ = convolution != nullptr;
    if (convolution) window_ = convolution->window;
    const auto is_one_pixel = [](const WindowAxis& x) {
      return x.size == 1 && x.pad_before == 0 && x.pad_after == 0;
    };
    if (std::ranges::all_of(window_, is_one_pixel)) {
      for (int axis = 1; const WindowAxis& along : std::exchange(window_, {})) {
        x_ = slice(x_, axis, 0, layer.products[0]->types[0].shape[axis + 1], along.stride);
        ++axis;
      }
    }
    depth_ = joined(transformed(window_, std::mem_fn(&WindowAxis::size)), Shape{x_.dim(-1)});
    for (const Node* product : layer.products) weights_.push_back(read(product->operands[1]));
  }

  Values in_bfloat16() const {
    const Value halves = cast(x_, DType::BF16);
    return each_product([&](const Tensor& weights) {
      return multiply(halves, Scalar(DType::BF16, 0), round_to_bfloat16(weights));
    });
  }

  Values in_integers(const NarrowType& type) const {
    const bool is_byte = type.weights == DType::I8;
    const bool has_sign = !is_never_negative(layer_.input());
    const int parts = is_byte && (has_sign || !is_convolution_) && pays_to_mix() ? kMixedParts : 1;
    const bool centers = window_.empty() && (has_sign || parts > 1);
    const InputTransform transform = equalize(weights_, *type.statistics, centers, parts);

    const double terms = product(depth_).constant_term();
    const double range = is_byte
                             ? (has_sign || centers ? 127 : 255)
                             : std::floor(std::min(std::sqrt(0x1p31 / terms * kRangeOverWeights),
                                                   kLargestInt16Code));
    const RoundedInput input = round_input(apply(transform, x_), type.activations, range);
    return each_product([&](const Tensor& weights) {
      const IntegerWeights rounded =
          round_to_integers(weights, type.weights, INT32_MAX / range, transform, *type.statistics);
      Value sums = multiply(input.codes, input.zero, rounded.codes);
      if (input.zero.to_int() != 0)
        sums = sums - constant(graph_, rounded.sums) * input.zero.to_int();
      return map(
          {sums, input.scales, constant(graph_, rounded.scales), constant(graph_, rounded.biases)},
          [](const Exprs& e) { return fma(cast(e[0], DType::F32) * e[1], e[2], e[3]); });
    });
  }

 private:
  /// As [taps, channels, outputs].
  Tensor read(Value weights) const {
    Graph scratch;
    Value x = copy_ahead(weights, scratch);
    if (is_convolution_) x = transpose(x, joined(sequence(2, x.rank()), Axes{1, 0}));
    return read_weights(reshape(x, {product(depth_) / depth_.back(), depth_.back(), x.dim(-1)}));
  }

  bool pays_to_mix() const {
    int64_t outputs = 0;
    for (const Tensor& weights : weights_) outputs += weights.shape().back();
    const int64_t channels = depth_.back().constant_term();
    return window_.empty() && channels % kMixedParts == 0 &&
           std::min(channels, outputs) >= kFewestChannelsToMix;
  }

  /// The largest magnitude becomes `range`. A NaN or an infinity makes the scale so too.
  RoundedInput round_input(Value x, DType type, double range) const {
    const Axes shared = sequence(window_.empty() ? x.rank() - 1 : 1, x.rank());
    const Value largest =
        bitcast(reduce(bitcast(x, DType::I32) & INT32_MAX, ScalarOp::Max, shared), DType::F32);
    const Value scales = maximum(largest * (1 / range), 0x1p-120);
    const int64_t lowest = Scalar::lowest(type).to_int();
    const int64_t zero = size_of(type) > 1 ? 0 : range == 255 ? lowest : lowest + 128;
    const Value codes = map({x, with_trailing_axes(1 / scales, x.rank())}, [&](const Exprs& e) {
      // The sum's last place is 1, so its low bits hold the nearest integer.
      return cast(bitcast(fma(e[0], e[1], 0x1.8p23 + zero), DType::I32), type);
    });
    return {codes, Scalar(type, zero), with_trailing_axes(scales, x.rank())};
  }

  /// The result has its channels last.
  Value multiply(Value x, Scalar padding, const Tensor& weights) const {
    if (!window_.empty()) x = move_axis(windows(move_axis(x, -1, 1), window_, padding), 1, -1);
    const Value rhs =
        reshape(constant(graph_, weights), joined(depth_, Shape{weights.shape().back()}));
    const prim::Contract contract{.batch_rank = 0,
                                  .reduce_rank = static_cast<int>(depth_.size()),
                                  .widens = true,
                                  .has_headroom = x.dtype() == DType::I16};
    return {&graph_.add(contract, {x, rhs}), 0};
  }

  Values each_product(const std::function<Value(const Tensor& weights)>& compute) const {
    return transformed(sequence(0, weights_.size()), [&](int i) {
      graph_.set_origin(layer_.products[i]->origin);
      const Value y = compute(weights_[i]);
      return is_convolution_ ? move_axis(y, -1, 1) : y;
    });
  }

  const Layer& layer_;
  Graph& graph_;
  Value x_;
  bool is_convolution_;
  /// Empty if each result reads one row of `x_`.
  Window window_;
  Shape depth_;
  std::vector<Tensor> weights_;
};

}  // namespace

Values in_narrow_type(const Layer& layer, Value input, const NarrowType& type) {
  const OriginRef first = layer.products[0]->origin;
  input.graph().set_origin(first ? std::make_shared<Origin>(first->name, "Quantize") : nullptr);
  const NarrowLayer narrow(layer, input);
  return type.weights == DType::BF16 ? narrow.in_bfloat16() : narrow.in_integers(type);
}

}  // namespace ingot
