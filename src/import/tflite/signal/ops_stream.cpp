// TFLite Micro's operators that cut a stream of samples into frames, or join those, across calls.
#include "graph/control.hpp"
#include "import/tflite/fixed_point.hpp"
#include "import/tflite/flexbuffer.hpp"
#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

/// The state is laid out before the import, so it has as many streams as the file declares.
TensorType history_of(const TensorEntry& input, size_t own_axes, int64_t length) {
  if (input.shape.size() < own_axes)
    fail("input 0 has too few axes: {}, where it needs {}", input.shape.size(), own_axes);
  return {input.dtype(),
          joined(Shape(input.shape.begin(), input.shape.end() - own_axes), Shape{length})};
}

void require_declared_streams(Value x, int own_axes, Value history) {
  constexpr std::string_view kWhy = "it has a state, so the count of streams must be as declared";
  if (x.rank() - own_axes != history.rank() - 1) fail("{}", kWhy);
  for (int axis = 0; axis < history.rank() - 1; ++axis)
    x.graph().require_equal(x.dim(axis), history.dim(axis), kWhy);
}

/// The history and then `x`. The end of that is the next history.
Value continued(Value& history, Value x) {
  require_declared_streams(x, 1, history);
  const Value all = concat({history, x}, -1);
  history = reshape(slice(all, -1, x.dim(-1), history.dim(-1)), history.shape());
  return all;
}

std::vector<TensorType> delay_state(const Options& options, const TensorEntry& input) {
  return {history_of(input, 1, FlexMap(options.custom).count("delay_length", 0))};
}

Value delay_op(Op& op) {
  const Value x = op.input(0, DType::I16);
  return slice(continued(op.state(), x), -1, 0, x.dim(-1));
}

struct Framing {
  explicit Framing(const Options& options) {
    const FlexMap given(options.custom);
    const bool prefills = given.number("prefill") != 0;
    size = given.count("frame_size", 1);
    step = given.within("frame_step", 1, prefills ? size : INT32_MAX);
    missed = prefills ? 0 : (size - 1) / step;
    kept = prefills ? size - step : missed * step;
  }

  int64_t size;
  int64_t step;
  /// The steps at the start that complete no frame.
  int64_t missed;
  /// The samples of history.
  int64_t kept;
};

/// The history, and how many of the missed steps have passed.
std::vector<TensorType> framer_state(const Options& options, const TensorEntry& input) {
  return {history_of(input, 1, Framing(options).kept), {DType::I64, {}}};
}

/// Gives a frame for each step, and whether they are all complete. One that isn't is 0.
Values framer_op(Op& op) {
  const Framing framing(op.entry().options);
  const Value x = op.input(0, DType::I16);
  const Value all = continued(op.state(0), x);
  const Sym count = x.dim(-1) / framing.step;
  op.graph().require_equal(count * framing.step, x.dim(-1),
                           "the count of samples must be a multiple of 'frame_step'");
  const Shape shape = joined(part(x.shape(), 0, x.rank() - 1), Shape{count, framing.size});
  const Value frames = view(all, shape, [&](const Index& i) {
    return joined(part(i, 0, x.rank() - 1), Index{i[x.rank() - 1] * framing.step + i.back()});
  });
  if (framing.missed == 0) return {frames, constant(op.graph(), Scalar(DType::Bool, true))};
  const Value passed = op.state(1);
  op.state(1) = minimum(passed + dim_value(op.graph(), count), framing.missed);
  const Value is_complete = greater_equal(passed + iota(op.graph(), {count, 1}, 0), framing.missed);
  return {where(is_complete, frames, 0), equal(passed, framing.missed)};
}

struct Stacking {
  explicit Stacking(const Options& options) {
    constexpr int kMostContext = 1 << 24;
    const FlexMap given(options.custom);
    channels = given.count("num_channels", 1);
    before = given.within("stacker_left_context", 0, kMostContext);
    frames = before + 1 + given.within("stacker_right_context", 0, kMostContext);
    step = given.within("stacker_step", 1, frames);
  }

  int64_t channels;
  int before;
  int frames;
  int step;
};

/// The earlier frames, and one more than the count of those that are held. That is 0 at the start.
std::vector<TensorType> stacker_state(const Options& options, const TensorEntry&) {
  const Stacking stacking(options);
  return {{DType::I16, {(stacking.frames - 1) * stacking.channels}}, {DType::I32, {}}};
}

/// Gives the last frames in a row whenever enough are new, and otherwise 0. The very first frame
/// also stands for those before it.
Values stacker_op(Op& op) {
  const Stacking stacking(op.entry().options);
  const Value x = op.input(0, DType::I16, 1);
  op.graph().require_equal(x.dim(0), stacking.channels,
                           "input 0 must have 'num_channels' elements");
  Value& history = op.state(0);
  const Value is_first = equal(op.state(1), 0);
  const Shape shape{stacking.frames - 1, stacking.channels};
  history = reshape(where(is_first, x, reshape(history, shape)), history.shape());
  const Value all = continued(history, x);
  const Value held = where(is_first, stacking.before + 1, op.state(1));
  const Value is_full = equal(held, stacking.frames);
  op.state(1) = where(is_full, held - stacking.step, held) + 1;
  return {where(is_full, all, 0), is_full};
}

/// The sums that later frames will add to.
std::vector<TensorType> overlap_state(const Options& options, const TensorEntry& input) {
  const int size = input.shape.empty() ? INT32_MAX : input.shape.back();
  return {history_of(input, 2, size - FlexMap(options.custom).within("frame_step", 1, size))};
}

/// Sums of int16 saturate after each frame.
Value overlap_add_op(Op& op) {
  const int step = FlexMap(op.entry().options.custom).count("frame_step", 1);
  const Value x = op.input(0);
  if (x.dtype() != DType::I16 && x.dtype() != DType::F32)
    fail("input 0 must hold int16 or float32, but is {}", x.type());
  Value& pending = op.state();
  require_declared_streams(x, 2, pending);
  op.graph().require_equal(x.dim(-1), pending.dim(-1) + step,
                           "it has a state, so the size of a frame must be as declared");
  const Shape streams = part(x.shape(), 0, x.rank() - 2);
  const auto add_frame = [&](Body& body, const Sym& frame, const Values& carried) {
    const Value fresh = squeeze(slice(body.capture(x), -2, frame, 1), {-2});
    const Value old = view(carried[0], fresh.shape(), std::identity(), Scalar(x.dtype(), 0));
    const Value sums = map({old, fresh}, [](const Exprs& e) {
      if (is_float(e[0].dtype())) return e[0] + e[1];
      const Expr wide = cast(e[0], DType::I32);
      return saturated_to_int16(wide + cast(e[1], DType::I32));
    });
    return Values{slice(sums, -1, step, pending.dim(-1)), slice(sums, -1, 0, step)};
  };
  const Values results = repeat(op.graph(), x.dim(-2), {pending}, add_frame);
  pending = results[0];
  return reshape(move_axis(results[1], 0, -2), joined(streams, Shape{x.dim(-2) * step}));
}

}  // namespace

Family signal_stream_operators() {
  return {
      {"custom SignalDelay", delay_op, Quantized::Computed, delay_state},
      {"custom SignalFramer", framer_op, Quantized::Computed, framer_state},
      {"custom SignalOverlapAdd", overlap_add_op, Quantized::Computed, overlap_state},
      {"custom SignalStacker", stacker_op, Quantized::Computed, stacker_state},
  };
}

}  // namespace ingot::tflite
