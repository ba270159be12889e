#include "import/tflite/sigmoids.hpp"

#include <cmath>

#include "graph/builder.hpp"

namespace ingot::tflite {
namespace {

constexpr int kLastEntry = 255;

/// The logistic function at i / 24, in steps of 2^-16. Each entry is moved by half the error in the
/// middle of its segment.
Tensor logistic_table() {
  const auto exact = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
  const Tensor table(DType::U16, {kLastEntry + 2});
  for (int i = 0; i < table.size(); ++i) {
    const double entry = exact(i) + (exact(i + 0.5) - (exact(i) + exact(i + 1)) / 2) / 2;
    set_element(table, i, {DType::U16, i < kLastEntry ? std::round(entry) : UINT16_MAX});
  }
  return table;
}

/// Interpolates the table at the argument's magnitude, of which `bits` are within a segment.
/// `finish` takes whether the argument is negative, and the result with those further bits.
Value interpolate(Value x, SigmoidScale scale, int bits, int32_t beyond,
                  const std::function<Expr(Expr, Expr)>& finish) {
  const auto argument = [&](Expr e) {
    return (cast(e, DType::I32) * scale.multiplier + (1 << scale.shift >> 1)) >> scale.shift;
  };
  const Value table = constant(x.graph(), logistic_table());
  const Value segment = map(
      x, [&](Expr e) { return cast(minimum(abs(argument(e)) >> bits, kLastEntry), DType::U8); });
  return map(
      {x, take(table, segment, 0), take(slice(table, 0, 1, kLastEntry + 1), segment, 0)},
      [&](const Exprs& e) {
        const Expr at = argument(e[0]);
        const Expr start = cast(e[1], DType::I32);
        const Expr inside =
            (start << bits) + (abs(at) & ((1 << bits) - 1)) * (cast(e[2], DType::I32) - start);
        return cast(finish(less(at, 0), where(less(abs(at) >> bits, kLastEntry), inside, beyond)),
                    DType::I16);
      });
}

}  // namespace

Value logistic_of_int16(Value x, SigmoidScale scale) {
  return interpolate(x, scale, 9, INT16_MAX << 10, [](Expr is_negative, Expr y) {
    return (where(is_negative, (1 << 25) - 1 - y, y) + (1 << 9)) >> 10;
  });
}

Value tanh_of_int16(Value x, SigmoidScale scale) {
  return interpolate(x, scale, 8, UINT16_MAX << 8, [](Expr is_negative, Expr y) {
    return (where(is_negative, (1 << 23) - 1 - y, y - (1 << 23)) + (1 << 7)) >> 8;
  });
}

}  // namespace ingot::tflite
