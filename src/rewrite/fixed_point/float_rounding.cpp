#include "rewrite/fixed_point/float_rounding.hpp"

#include "rewrite/fixed_point/constants.hpp"

namespace ingot::fixed_point {
namespace {

/// Below this, a sum that doesn't saturate may have more bits than a float32 holds.
constexpr double kLeastMultiplier = 0x1p-16;
constexpr double kMultiplierLimit = 16;
/// A product that doesn't saturate then fits an int32 with 8 bits more.
constexpr int kMostFractionBits = 14;

Expr saturated(Expr x, DType type) {
  return cast(minimum(maximum(x, Scalar::lowest(type).to_int()), Scalar::highest(type).to_int()),
              type);
}

/// It has no branch, so a C compiler can move it into one.
Expr magnitude(Expr x) { return (x ^ (x >> 31)) - (x >> 31); }

/// For each multiplier, the most bits after the point that the high word of its product can have.
Value fraction_bits(Value multiplier) {
  const Value exponent = (bitcast(multiplier, DType::I32) >> 23) - 127;
  return simplest(minimum(-2 - exponent, kMostFractionBits));
}

Value with_fraction_bits(Value multiplier, Value bits) {
  return simplest(cast(multiplier, DType::F64) *
                  cast(bits.literal({DType::I64, 1}) << cast(bits + 32, DType::I64), DType::F64));
}

}  // namespace

bool can_requantize_in_integers(Value multiplier) {
  return is_known(multiplier) && multiplier.dtype() == DType::F32 &&
         extreme(multiplier, ScalarOp::Min) >= kLeastMultiplier &&
         extreme(multiplier, ScalarOp::Max) < kMultiplierLimit;
}

// The exact product has 64 bits. Rounding it to float32 first matters only if that makes it a tie,
// which it does if the high word is one and the low word is at most half a unit in the last place.
Value requantize_in_integers(Value sums, Value multiplier, Scalar zero_point, bool branches) {
  const int excess = std::max(std::ilogb(extreme(multiplier, ScalarOp::Max)) + 3, 0);
  multiplier = simplest(multiplier / (1 << excess));
  Value bits = fraction_bits(multiplier);
  const Value fewest = simplest(reduce(bits, ScalarOp::Min, sequence(0, bits.rank())));
  const Value exact = with_fraction_bits(multiplier, fewest);
  if (largest_magnitude(exact - round(exact)) == 0) bits = fewest;
  const std::optional<double> same_bits = uniform_number(bits);
  const int64_t zero = zero_point.to_int();

  const Values operands{sums, simplest(cast(with_fraction_bits(multiplier, bits), DType::I32)),
                        simplest(cast(bits, DType::U8))};
  return map(operands, [&](const Exprs& e) {
    // Each count is a literal if it can be.
    const auto count = [&](int sign, int addend) {
      return same_bits ? operand_like(e[0], sign * static_cast<int>(*same_bits) + addend)
                       : (cast(e[2], DType::I32) * sign + addend) & 31;
    };
    const int most = (1 << (30 - excess)) - 1;
    const Expr x = excess == 0 ? e[0] : minimum(maximum(e[0], -most - 1), most) << excess;
    const Expr lift = operand_like(x, 2 * zero + 1) << count(1, -1);
    const Expr raised = mul_high(x, e[1]) + lift;

    // The rest is in the sign bits. The top bit of `size` is half a unit in the last place.
    const Expr low = x * e[1];
    const Expr distance = magnitude(low) - 1;
    const Expr size = magnitude(raised - lift) << 8;
    const Expr is_tie = distance - (size & ~distance);
    const Expr parity = raised << count(-1, 31);
    const Expr is_odd = zero % 2 == 0 ? parity : ~parity;
    // Taking 1 from the high word changes the step only if that word is a tie.
    const Expr mended = raised + (((is_tie & is_odd) | (~is_tie & low)) >> 31);
    const Expr result =
        branches ? where(equal(raised << count(-1, 32), 0), mended, raised) : mended;
    return saturated(result >> count(1, 0), zero_point.dtype());
  });
}

Value round_by_addition(Value steps, Scalar zero_point) {
  // Floats near this are whole numbers, whose bits count up with them.
  const Scalar far(DType::F32, 0x1.8p23);
  const DType type = zero_point.dtype();
  const int64_t zero = zero_point.to_int();
  const int64_t infinity = Scalar::highest(DType::F32).bits();
  return map(steps, [&](Expr x) {
    const Expr bits = bitcast(x + x.literal(far), DType::I32);
    const Expr whole = maximum(bits, 0) - (static_cast<int64_t>(far.bits()) - zero);
    // A NaN is stored as 0.
    return saturated(whole & (((bits & INT32_MAX) - (infinity + 1)) >> 31), type);
  });
}

}  // namespace ingot::fixed_point
