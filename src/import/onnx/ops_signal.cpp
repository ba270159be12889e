// Spectra. A signal's last axis holds its real part and, if it has one, its imaginary part.
#include "graph/control.hpp"
#include "import/onnx/operators.hpp"
#include "ops/fourier.hpp"

namespace ingot::onnx {
namespace {

Value signal_input(Op& op) {
  const Value x = op.float_input(0);
  if (x.rank() < 2 || !contains(Axes{1, 2}, fixed(x.dim(-1), "the number of a signal's parts"))) {
    fail("the signal must have 2 or more axes, the last of size 1 or 2, but is {}", x.type());
  }
  return widened(x);
}

/// The spectrum of [..., parts, n]. That of a real signal is symmetric, so one side may do.
Value spectrum_of(Value x, bool one_side) {
  if (one_side && x.dim(-2) != 1) fail("'onesided' must be 0 for a complex signal");
  const Value y = fourier_transform(x, Direction::Forward);
  return one_side ? slice(y, -1, 0, x.dim(-1) / 2 + 1) : y;
}

/// The signal behind a spectrum [..., parts, n], which is real if only one side is given.
Value signal_of(Value x, bool one_side) {
  const Value n = dim_value(x.graph(), x.dim(-1));
  if (one_side) {
    // A frequency also stands for its mirror image, unless it is its own.
    const Value shares = map({iota(x.graph(), {x.dim(-1)}, 0) * 2, n}, [&](const Exprs& e) {
      const Expr below = cast(less(e[0], e[1]) & greater(e[0], 0), x.dtype());
      return below + cast(less_equal(e[0], e[1]), x.dtype());
    });
    x = where(equal(shares, 0), 0, x * shares);
  }
  const Value y = fourier_transform(x, Direction::Backward) / cast(n, x.dtype());
  return one_side ? slice(y, -2, 0, 1) : y;
}

int dft_axis(Op& op, int rank) {
  int64_t given = op.opset() < 20 ? op.integer("axis", 1) : -2;
  if (op.opset() >= 20 && op.optional_input(2)) {
    given = fixed(op.static_sizes(op.optional_scalar(2), "'axis'")[0], "'axis'");
  }
  const int axis = normalize_axis(given, rank);
  if (axis == rank - 1) fail("the last axis holds a number's parts, and can't be transformed");
  return axis;
}

Value dft_op(Op& op) {
  const Value input = signal_input(op);
  const int axis = dft_axis(op, input.rank());
  const bool inverse = op.flag("inverse");
  const bool one_side = op.flag("onesided");
  const Value x = move_axis(input, axis, -1);

  Shape shape = x.shape();
  if (inverse && one_side) shape.back() = 2 * (x.dim(-1) - 1);
  if (op.optional_input(1)) shape.back() = bind_dim(op.index_input(1), "'dft_length'");
  op.graph().require_le(1, shape.back(), "the transform's length must be positive");
  const Value fitted = view(x, shape, std::identity(), Scalar(x.dtype(), 0));
  const Value y = (inverse ? signal_of : spectrum_of)(fitted, one_side);
  return cast(move_axis(y, -1, axis), op.input(0).dtype());
}

Value stft_op(Op& op) {
  // PyTorch leaves out a real signal's axis of parts.
  const Value x =
      op.input(0).rank() == 2 ? unsqueeze(widened(op.float_input(0)), {2}) : signal_input(op);
  if (x.rank() != 3) fail("the signal must be [batch, samples, parts], but is {}", x.type());
  const Sym step = bind_dim(op.index_input(1), "'frame_step'");
  const Value window = op.optional_input(2);
  Sym length = window ? window.dim(0) : x.dim(1);
  if (op.optional_input(3)) {
    const Sym given = bind_dim(op.index_input(3), "'frame_length'");
    if (window) require_shape(window, {given}, "the window");
    if (!window || !length.is_constant()) length = given;
  }
  op.graph().require_le(1, min(step, length), "'frame_step' and 'frame_length' must be positive");
  op.graph().require_le(length, x.dim(1),
                        fmt::format("a frame of {} doesn't fit {} samples", length, x.dim(1)));

  Value frames = view(x, {x.dim(0), (x.dim(1) - length) / step + 1, x.dim(2), length},
                      [&](const Index& i) { return Index{i[0], i[1] * step + i[3], i[2]}; });
  if (window) frames = frames * cast(reshape(op.float_input(2), {length}), x.dtype());
  const Value y = spectrum_of(frames, op.flag("onesided", true));
  return cast(move_axis(y, 2, 3), op.input(0).dtype());
}

Value mel_weight_matrix_op(Op& op) {
  const Sym bands = bind_dim(op.index_input(0), "'num_mel_bins'");
  const Sym length = bind_dim(op.index_input(1), "'dft_length'");
  const auto real = [](Value x) { return cast(x, DType::F64); };
  const auto input = [&](int position) { return real(reshape(op.input(position), {})); };

  // The corners of the triangles are evenly spaced in log(1 + hertz / 700), and lie on whole bins.
  const Value low = 1 + input(3) / 700;
  const Value high = 1 + input(4) / 700;
  const Value share =
      real(iota(op.graph(), {bands + 2}, 0)) / real(dim_value(op.graph(), bands + 2));
  const Value hertz = input(3) + 700 * low * expm1(share * log(high / low));
  const Value corners = floor(hertz * real(dim_value(op.graph(), length + 1)) / input(2));

  const auto triangle = [](const Exprs& e) {
    const Expr bin = e[0];
    const Expr slope =
        where(less(bin, e[2]), (bin - e[1]) / (e[2] - e[1]), (e[3] - bin) / (e[3] - e[2]));
    return where(equal(bin, e[2]), 1, maximum(slope, 0));
  };
  const Value bins = real(iota(op.graph(), {length / 2 + 1, 1}, 0));
  const auto corner = [&](int which) { return slice(corners, 0, which, bands); };
  return cast(map({bins, corner(0), corner(1), corner(2)}, triangle),
              op.dtype("output_datatype", DType::F32));
}

}  // namespace

Family signal_operators() {
  return {
      {"DFT", dft_op,
       "A length that is chosen at run time is several times slower than a fixed one."},
      {"MelWeightMatrix", mel_weight_matrix_op},
      {"STFT", stft_op},
  };
}

}  // namespace ingot::onnx
