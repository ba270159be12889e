// TFLite Micro's operators between a frame of samples and its spectrum.
#include "graph/control.hpp"
#include "import/tflite/fixed_point.hpp"
#include "import/tflite/flexbuffer.hpp"
#include "import/tflite/operators.hpp"
#include "import/tflite/signal/real_fft.hpp"

namespace ingot::tflite {
namespace {

constexpr int kLongestFft = 1 << 20;

/// The weights repeat over the samples, whatever their shape.
Value signal_window_op(Op& op) {
  const int shift = FlexMap(op.entry().options.custom).within("shift", 0, 31);
  const Value x = op.input(0, DType::I16);
  const Value weights = op.input(1, DType::I16, 1);
  const Sym size = max(weights.dim(0), 1);
  op.graph().require_equal(product(x.shape()) / size * weights.dim(0), product(x.shape()),
                           "the count of samples must be a multiple of that of the weights");
  const Value frames = reshape(x, {product(x.shape()) / size, weights.dim(0)});
  const Value weighted = map({frames, weights}, [&](const Exprs& e) {
    const Expr sample = cast(e[0], DType::I32);
    return saturated_to_int16(sample * cast(e[1], DType::I32) >> shift);
  });
  return reshape(weighted, x.shape());
}

/// TFLite Micro keeps the peak in an int16, which a sample of -32768 wraps. From there on, the
/// result depends on the order of the samples.
Value wrapping_peak(Value samples) {
  const auto visit = [&](Body& body, const Sym& i, const Values& peak) {
    const Value sample = reshape(slice(body.capture(samples), 0, i, 1), {});
    return Values{map({peak[0], sample}, [](const Exprs& e) {
      const Expr x = cast(e[1], DType::I32);
      const Expr negated = cast(-e[1], DType::I32);
      const Expr if_not_above = where(greater(-x, e[0]), negated, e[0]);
      return where(greater(x, e[0]), x, if_not_above);
    })};
  };
  Graph& graph = samples.graph();
  return repeat(graph, samples.dim(0), {constant(graph, Scalar(DType::I32, 0))}, visit)[0];
}

/// Shifts the samples up until the largest fills 15 bits.
Values fft_auto_scale_op(Op& op) {
  const Value x = op.input(0, DType::I16, 1);
  const Value largest = reduce(abs(cast(x, DType::I32)), ScalarOp::Max, {0});
  Body wraps(op.graph());
  Body fits(op.graph());
  const Value if_wraps = wrapping_peak(wraps.capture(x));
  const Value if_fits = fits.capture(largest);
  const Value peak = branch(greater(largest, INT16_MAX), wraps, {if_wraps}, fits, {if_fits})[0];
  const Value bits =
      map(peak, [](Expr e) { return where(greater(e, 0), leading_zeros(e) - 17, 0); });
  const Value scaled = map({x, bits}, [](const Exprs& e) {
    const Expr sample = cast(e[0], DType::I32);
    return cast(sample << (e[1] & 15), DType::I16);
  });
  return {scaled, bits};
}

int64_t fft_length_of(const Op& op) {
  const int length = FlexMap(op.entry().options.custom).within("fft_length", 2, kLongestFft);
  check_fft_length(length);
  return length;
}

Value fft_input(const Op& op) {
  const Value x = op.input(0);
  if (x.rank() == 0 || !contains(std::array{DType::I16, DType::I32, DType::F32}, x.dtype()))
    fail("input 0 must hold rows of int16, int32 or float32, but is {}", x.type());
  return x;
}

/// A spectrum's real and imaginary parts take turns along the last axis.
Value rfft_op(Op& op) {
  const int64_t length = fft_length_of(op);
  const Value x = fft_input(op);
  op.graph().require_le(x.dim(-1), length, "a frame must not be longer than 'fft_length'");
  const Shape rows = part(x.shape(), 0, x.rank() - 1);
  const Value padded = view(x, joined(rows, Shape{length}), std::identity(), Scalar(x.dtype(), 0));
  return reshape(real_fft(padded), joined(rows, Shape{length + 2}));
}

Value irfft_op(Op& op) {
  const int64_t length = fft_length_of(op);
  const Value x = fft_input(op);
  op.graph().require_equal(x.dim(-1), length + 2, "a spectrum must have 'fft_length' + 2 numbers");
  return inverse_real_fft(
      reshape(x, joined(part(x.shape(), 0, x.rank() - 1), Shape{length / 2 + 1, 2})));
}

Value energy_op(Op& op) {
  const FlexMap options(op.entry().options.custom);
  const int end = options.count("end_index", 0);
  const int64_t start = options.within("start_index", 0, end);
  const Value x = op.input(0, DType::I16, 1);
  const Sym frequencies = x.dim(0) / 2;
  op.graph().require_le(end, frequencies, "'end_index' must not be past the spectrum");
  const auto squares = [&](int part) {
    return map(slice(x, 0, 2 * start + part, end - start, 2), [](Expr e) {
      const Expr wide = cast(e, DType::I32);
      return cast(wide * wide, DType::U32);
    });
  };
  const Value of_real_parts = squares(0);
  return pad(of_real_parts + squares(1), {start}, {frequencies - end}, {DType::U32, 0});
}

}  // namespace

Family signal_spectrum_operators() {
  constexpr Quantized kComputed = Quantized::Computed;
  return {
      {"custom SignalEnergy", energy_op, kComputed},
      {"custom SignalFftAutoScale", fft_auto_scale_op, kComputed},
      {"custom SignalIrfft", irfft_op, kComputed},
      {"custom SignalRfft", rfft_op, kComputed},
      {"custom SignalWindow", signal_window_op, kComputed},
  };
}

}  // namespace ingot::tflite
