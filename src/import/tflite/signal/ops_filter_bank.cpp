// TFLite Micro's operators from the energies of frequencies to the features of speech. Their
// integers wrap where TFLite Micro's do.
#include <cmath>
#include <numbers>

#include "import/tflite/fixed_point.hpp"
#include "import/tflite/flexbuffer.hpp"
#include "import/tflite/operators.hpp"

namespace ingot::tflite {
namespace {

constexpr int64_t kMostFilterTaps = 1 << 22;

Value table_of(Graph& graph, DType type, const std::vector<int64_t>& numbers) {
  const Tensor table(type, {std::ssize(numbers)});
  for (size_t i = 0; i < numbers.size(); ++i) set_element(table, i, {type, numbers[i]});
  return constant(graph, table);
}

/// In the narrowest type, for they take flash.
Value positions_of(Graph& graph, const std::vector<int64_t>& positions) {
  const int64_t last = std::ranges::max(positions);
  const DType type = last <= UINT8_MAX ? DType::U8 : last <= UINT16_MAX ? DType::U16 : DType::I32;
  return table_of(graph, type, positions);
}

/// The weights of a filter bank that aren't 0.
struct FilterTaps {
  std::vector<int64_t> channels;
  std::vector<int64_t> frequencies;
  std::vector<int64_t> weights;

  void add(int64_t channel, int64_t frequency, int64_t weight) {
    if (weight == 0) return;
    channels.push_back(channel);
    frequencies.push_back(frequency);
    weights.push_back(weight);
  }
};

/// The frequencies come in bands, of which there is one more than there are channels. A band's
/// weights are for the channel before it, and its "unweights" for its own.
FilterTaps filter_taps(const Op& op, int64_t channels) {
  const auto table = [&](int position) {
    const Value x = op.input(position, DType::I16, 1);
    const std::optional<Tensor> known = op.graph().statics().tensor(x);
    if (!known) return op.integers(position);
    const std::span<const int16_t> numbers = known->elements<int16_t>();
    return std::vector<int64_t>(numbers.begin(), numbers.end());
  };
  const auto [weights, unweights, first_frequency, first_weight, widths] =
      std::array{table(1), table(2), table(3), table(4), table(5)};
  if (std::min({first_frequency.size(), first_weight.size(), widths.size()}) <= channels)
    fail("for {} channels, inputs 3 to 5 must each have {} elements", channels, channels + 1);
  FilterTaps taps;
  for (int64_t band = 0, total = 0; band <= channels; ++band) {
    if (widths[band] <= 0) continue;
    if (first_frequency[band] < 0 || first_weight[band] < 0 ||
        first_weight[band] + widths[band] > std::min(weights.size(), unweights.size()))
      fail("band {} lies outside the spectrum or the weights", band);
    total += widths[band];
    if (total > kMostFilterTaps) fail("its bands have more than {} weights", kMostFilterTaps);
    for (int64_t i = 0; i < widths[band]; ++i) {
      const int64_t frequency = first_frequency[band] + i;
      if (band > 0) taps.add(band - 1, frequency, weights[first_weight[band] + i]);
      if (band < channels) taps.add(band, frequency, unweights[first_weight[band] + i]);
    }
  }
  return taps;
}

Value filter_bank_op(Op& op) {
  Graph& graph = op.graph();
  const int channels = FlexMap(op.entry().options.custom).count("num_channels", 1);
  const Value energies = op.input(0, DType::U32, 1);
  const FilterTaps taps = filter_taps(op, channels);
  const Value zeros = full(graph, {channels}, {DType::U64, 0});
  if (taps.weights.empty()) return zeros;
  graph.require_le(std::ranges::max(taps.frequencies) + 1, energies.dim(0),
                   "a band must not reach past the spectrum");
  const Value picked = take(energies, positions_of(graph, taps.frequencies), 0);
  const Value terms = map({picked, table_of(graph, DType::I16, taps.weights)}, [](const Exprs& e) {
    const Expr energy = cast(e[0], DType::U64);
    return energy * cast(e[1], DType::U64);
  });
  const Value places = positions_of(graph, taps.channels);
  return scatter(
      zeros, terms, [&](const Index&) { return std::vector<GatherIndex>{places}; }, ScalarOp::Add);
}

/// Of a uint32 that isn't 0, as one. The mask spares each shift by it a test.
Expr headroom_of(Expr x) { return cast(leading_zeros(cast(x, DType::I32)), DType::U32) & 31; }

/// Rounded down, of a uint32 from 2^30. Newton's method starts from the tangent at 2^32.
Expr root_of_word(Expr x) {
  Expr root = (x >> 17) + (1 << 15);
  for (int step = 0; step < 3; ++step) root = (root + x / root) >> 1;
  root = minimum(root, UINT16_MAX);
  return root - cast(greater(root * root, x), DType::U32);
}

/// The root of a uint64, or one more, as a uint32. It divides only words, as a microcontroller can.
Expr estimate_of_root(Expr x) {
  const Expr is_short = equal(x >> 32, 0);
  const Expr filled = where(is_short, maximum(x, 1) << 32, x);
  const Expr spare = headroom_of(cast(filled >> 32, DType::U32)) & 30;
  const Expr normal = filled << cast(spare, DType::U64);
  const Expr high = cast(normal >> 32, DType::U32);
  const Expr upper = root_of_word(high);
  // One step of long division gives the root's other 16 bits.
  const Expr rest = (high - upper * upper) << 15;
  const Expr lower = minimum((rest + (cast(normal, DType::U32) >> 17)) / upper, UINT16_MAX);
  const Expr root = ((upper << 16) + lower) >> (spare >> 1);
  return where(is_short, root >> 16, root);
}

/// The nearest root, unless that has more than half the bits of the word or two that hold `x`.
Expr nearest_root(Expr x) {
  const auto square = [](Expr word) {
    const Expr wide = cast(word, DType::U64);
    return wide * wide;
  };
  const Expr estimate = estimate_of_root(x);
  const Expr root = estimate - cast(greater(square(estimate), x), DType::U32);
  const Expr most = where(equal(x >> 32, 0), operand_like(root, UINT16_MAX), UINT32_MAX);
  const Expr rest = x - square(root);
  const Expr is_nearer_above = greater(rest, cast(root, DType::U64));
  return root + cast(is_nearer_above & less(root, most), DType::U32);
}

Value filter_bank_square_root_op(Op& op) {
  const Value roots = map(op.input(0, DType::U64, 1), nearest_root);
  op.input(1, DType::I32);
  return roots >> cast(op.scalar_input(1), DType::U32);
}

std::vector<TensorType> noise_state(const Options& options, const TensorEntry&) {
  return {{DType::U32, {FlexMap(options.custom).count("num_channels", 1)}}};
}

/// Follows each channel's noise with a low-pass filter, and takes that away.
Values spectral_subtraction_op(Op& op) {
  const FlexMap options(op.entry().options.custom);
  const int extra_bits = options.within("smoothing_bits", 0, 31);
  const int point = options.within("spectral_subtraction_bits", 0, 63);
  const Value x = op.input(0, DType::U32, 1);
  Value& noise = op.state();
  op.graph().require_equal(x.dim(0), noise.dim(0), "input 0 must have 'num_channels' elements");
  const auto times = [&](Value y, const std::string& key) {
    const Value by_parity = table_of(op.graph(), DType::U32,
                                     {options.count(key, 0), options.count("alternate_" + key, 0)});
    const Value factors =
        view(by_parity, y.shape(), [](const Index& i) { return Index{i[0] % 2}; });
    return map({y, factors}, [](const Exprs& e) {
      const Expr wide = cast(e[0], DType::U64);
      return wide * cast(e[1], DType::U64);
    });
  };
  const Value signal = x << extra_bits;
  const Value fresh = times(signal, "smoothing");
  const Value estimate = cast((fresh + times(noise, "one_minus_smoothing")) >> point, DType::U32);
  noise = options.number("clamping") != 0 ? minimum(estimate, signal) : estimate;
  const Value cleaned = map({x, noise}, [&](const Exprs& e) {
    const Expr whole = e[0] << extra_bits;
    const Expr least = cast(e[0], DType::U64) * options.count("min_signal_remaining", 0) >> point;
    const Expr rest = (whole - minimum(e[1], whole)) >> extra_bits;
    return maximum(rest, cast(least, DType::U32));
  });
  return {cleaned, noise};
}

/// The table has the gains at 0, 1 and 2, and then a parabola for each octave, at every fourth
/// place.
Value gain_for(Value noise, Value table) {
  constexpr int kTableSize = 125;
  noise.graph().require_le(kTableSize, table.dim(0), "its table of gains must have 125 elements");
  const Value headroom = map(noise, [](Expr x) { return headroom_of(maximum(x, 1)); });
  const Value is_small = less_equal(noise, 2);
  const Value place = where(is_small, noise, kTableSize - 3 - 4 * headroom);
  const Value along = cast(where(is_small, 0, (noise << headroom) >> 21 & 1023), DType::I32);
  const Values terms = transformed(
      sequence(0, 3), [&](int power) { return cast(take(table, place + power, 0), DType::I32); });
  return map(joined(terms, Values{along}), [](const Exprs& e) {
    const Expr bend = e[2] * e[3] >> 5;
    return cast(e[0] + (((bend + (e[1] << 5)) * e[3] + (1 << 14)) >> 15), DType::I16);
  });
}

/// Per-channel amplitude normalisation: a gain that falls with the noise, and then x^2 / 4 below 2
/// and x - 1 above, from 12 bits behind the point to 6.
Value pcan_op(Op& op) {
  const int shift = FlexMap(op.entry().options.custom).within("snr_shift", 0, 63);
  const Value x = op.input(0, DType::U32, 1);
  const Value noise = op.input(1, DType::U32, 1);
  op.graph().require_equal(x.dim(0), noise.dim(0), "each channel must have an estimate of noise");
  return map({x, gain_for(noise, op.input(2, DType::I16, 1))}, [&](const Exprs& e) {
    const Expr gain = cast(cast(e[1], DType::U32), DType::U64);
    const Expr ratio = cast(cast(e[0], DType::U64) * gain >> shift, DType::U32);
    const Expr is_low = less(ratio, 2 << 12);
    const Expr parabola = ratio * ratio >> 20;
    return where(is_low, parabola, (ratio >> 6) - (1 << 6));
  });
}

/// The logarithm to base 2 of a uint32 that isn't 0, with 16 bits behind the point. A table holds
/// what it has over the line between two powers of 2.
Value binary_logarithm(Value x) {
  constexpr int kSegments = 128;
  const Value excess = table_of(
      x.graph(), DType::I16, transformed(sequence(0, kSegments + 1), [](int i) {
        const double along = static_cast<double>(i) / kSegments;
        return static_cast<int64_t>(std::round(std::ldexp(std::log2(1 + along) - along, 16)));
      }));
  const Value headroom = map(x, headroom_of);
  const Value fraction = (x << headroom) >> 15 & UINT16_MAX;
  const Values ends =
      transformed(sequence(0, 2), [&](int end) { return take(excess, (fraction >> 9) + end, 0); });
  return map(joined(ends, Values{fraction, headroom}), [](const Exprs& given) {
    const Exprs e = transformed(given, [](Expr y) { return cast(y, DType::I32); });
    const Expr rise = e[1] - e[0];
    const Expr between = rise * (e[2] & 511) >> 16;
    return cast(((31 - e[3]) << 16) + e[2] + e[0] + between, DType::U32);
  });
}

Value filter_bank_log_op(Op& op) {
  const FlexMap options(op.entry().options.custom);
  const int correction = options.within("input_correction_bits", 0, 31);
  const int scale = options.count("output_scale", 0);
  const Value x = maximum(op.input(0, DType::U32, 1) << correction, 1);
  return map(binary_logarithm(x), [&](Expr binary) {
    const auto product = [](Expr y, double factor) { return (y * factor + (1 << 15)) >> 16; };
    const Expr natural =
        product(cast(binary, DType::U64), std::round(std::ldexp(std::numbers::ln2, 16)));
    return cast(minimum(product(cast(natural, DType::U32), scale), INT16_MAX), DType::I16);
  });
}

}  // namespace

Family signal_filter_bank_operators() {
  return {
      {"custom SignalFilterBank", filter_bank_op, Quantized::Computed},
      {"custom SignalFilterBankLog", filter_bank_log_op, Quantized::Computed},
      {"custom SignalFilterBankSpectralSubtraction", spectral_subtraction_op, Quantized::Computed,
       noise_state},
      {"custom SignalFilterBankSquareRoot", filter_bank_square_root_op, Quantized::Computed},
      {"custom SignalPCAN", pcan_op, Quantized::Computed},
  };
}

}  // namespace ingot::tflite
