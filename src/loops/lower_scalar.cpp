#include "loops/lower_scalar.hpp"

#include <cmath>

#include "base/narrow_float.hpp"
#include "loops/math.hpp"

namespace ingot::loops {
namespace {

constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kNan = 0x7fc00000;
/// A scale is a float32's exponent, but its smallest value is a subnormal there.
constexpr uint32_t kSmallestScale = 1 << (kMantissaBits - 1);

bool is_sub_byte(DType type) { return type != DType::Bool && bit_width(type) < 8; }
uint64_t low_bits(DType type) { return (uint64_t{1} << bit_width(type)) - 1; }

/// The type in which to compute on `type`.
DType wide_type(DType type) {
  if (is_narrow_float(type)) return DType::F32;
  return !is_sub_byte(type) ? type : is_signed_integer(type) ? DType::I8 : DType::U8;
}

/// From the format's bits to those of a float32. Both are uint32.
Register decode_magnitude(Register magnitude, NarrowFloat format) {
  const Register aligned = magnitude << (kMantissaBits - format.mantissa_bits);
  if (format.is_scale()) return maximum(aligned, kSmallestScale);
  const Register normal = aligned + ((kBias - format.bias) << kMantissaBits);
  const Register subnormal = cast(cast(magnitude, DType::I32), DType::F32) *
                             std::ldexp(1.0, 1 - format.bias - format.mantissa_bits);
  const Register finite =
      where(less(magnitude, 1 << format.mantissa_bits), bitcast(subnormal, DType::U32), normal);
  return where(less_equal(magnitude, format.largest), finite, aligned | kInfinity);
}

Register decode(Register held, NarrowFloat format) {
  const Register bits = cast(held, DType::U32);
  const Register number = decode_magnitude(bits & (format.sign_bit() - 1), format);
  Register result = where(equal(bits & format.sign_bit(), 0), number, number | 0x80000000U);
  if (format.nan && !format.infinity) result = where(equal(bits, *format.nan), kNan, result);
  return bitcast(result, DType::F32);
}

Register encode_scale(Register x, NarrowFloat format) {
  const Register bits = bitcast(x, DType::U32);
  const Register nearest = (bits + (1 << (kMantissaBits - 1))) >> kMantissaBits;
  return where(greater(x, 0), where(less(bits, kSmallestScale * 3 / 2), 0, nearest), *format.nan);
}

Register encode(Register x, NarrowFloat format) {
  if (format.is_scale()) return encode_scale(x, format);
  const int dropped = kMantissaBits - format.mantissa_bits;
  const Register bits = bitcast(x, DType::U32);
  const Register magnitude = bits & 0x7fffffff;
  const Register rebiased = magnitude - ((kBias - format.bias) << kMantissaBits);
  const Register normal =
      (rebiased + ((1 << (dropped - 1)) - 1) + (rebiased >> dropped & 1)) >> dropped;
  // Adding a power of two whose last place is the smallest subnormal makes the hardware round.
  const Register anchor = x.literal({DType::F32, std::ldexp(1.0, 1 - format.bias + dropped)});
  const Register subnormal = bitcast(abs(x) + anchor, DType::U32) - bitcast(anchor, DType::U32);
  const Register number = where(less(abs(x), std::ldexp(1.0, 1 - format.bias)), subnormal,
                                minimum(normal, format.overflow()));
  Register is_positive = equal(magnitude, bits);
  if (!format.has_negative_zero()) is_positive = is_positive | equal(number, 0);
  return where(is_nan(x), format.nan.value_or(0),
               where(is_positive, number, number | format.sign_bit()));
}

/// It has float32's exponents, so only the mantissa is rounded.
Register encode_bfloat16(Register x) {
  const Register bits = bitcast(x, DType::U32);
  return where(is_nan(x), *narrow_float(DType::BF16).nan, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/// From the holder of `type` to its wide type.
Register widen_held(Register held, DType type, bool is_for_gpu) {
  if (wide_type(type) == type) return held;
  if (const auto known = held.known()) {
    return held.literal(Scalar::from_bits(type, known->bits()).cast(wide_type(type)));
  }
  if (type == DType::BF16) return bitcast(cast(held, DType::U32) << 16, DType::F32);
  if (type == DType::F16 && is_for_gpu) return cast(bitcast(held, type), DType::F32);
  if (is_float(type)) return decode(held, narrow_float(type));
  const int unused = 8 - bit_width(type);
  return bitcast(held, wide_type(type)) << unused >> unused;
}

/// To float32, rounding to the neighbour with an odd last bit: a second rounding is then exact.
Register round_to_odd(Register x) {
  const Register nearest = cast(x, DType::F32);
  const Register back = cast(nearest, DType::F64);
  const Register bits = bitcast(nearest, DType::U32);
  const Register truncated = where(greater(abs(back), abs(x)), bits - 1, bits);
  return bitcast(where(equal(back, x), bits, truncated | 1), DType::F32);
}

Register power(Register x, Register exponent) {
  const double known = exponent.known() ? exponent.known()->to_double() : NAN;
  if (known == 1) return x;
  if (known == 2) return x * x;
  if (known == 3) return x * x * x;
  return pow(x, exponent);
}

/// Keeps clear of the two divisions that trap.
Register divide_integers(ScalarOp op, Register a, Register b) {
  if (b.known() && b.known()->to_int() > 0) return compute(op, a, b);
  const Register negates = equal(b, -1) & b.literal({DType::Bool, is_signed_integer(b.dtype())});
  const Register result = compute(op, a, where(equal(b, 0) | negates, 1, b));
  return op == ScalarOp::Div ? where(negates, -a, result) : result;
}

Register shift(ScalarOp op, Register x, Register count) {
  const int width = 8 * size_of(x.dtype());
  if (count.is_below(width)) return compute(op, x, count);
  const Register fits = greater_equal(count, 0) & less(count, width);
  const Register shifted = compute(op, x, where(fits, count, width - 1));
  return op == ScalarOp::ShiftRight && is_signed_integer(x.dtype()) ? shifted
                                                                    : where(fits, shifted, 0);
}

Register lower_wide(ScalarOp op, DType result, const Registers& x, bool is_for_gpu) {
  const DType type = x[0].dtype();
  if (op == ScalarOp::Cast) return cast(x[0], result);
  if (op == ScalarOp::Pow) return power(x[0], x[1]);
  if (op == ScalarOp::ShiftLeft || op == ScalarOp::ShiftRight) return shift(op, x[0], x[1]);
  if (is_integer(type) && (op == ScalarOp::Div || op == ScalarOp::Rem)) {
    return divide_integers(op, x[0], x[1]);
  }
  using enum ScalarOp;
  if (type == DType::F32 &&
      !(is_for_gpu && (op == Erf || op == Tanh || op == Expm1 || op == Log1p))) {
    if (const auto inlined = inline_math(op, x[0])) return *inlined;
  }
  if (op == ScalarOp::Logistic) return 1 / (1 + exp(-x[0]));
  return Register::apply(op, result, x);
}

}  // namespace

DType holder_of(DType dtype) {
  return wide_type(dtype) == dtype ? dtype : size_of(dtype) == 1 ? DType::U8 : DType::U16;
}

Register hold(Builder& b, Scalar value) {
  return b.literal(Scalar::from_bits(holder_of(value.dtype()), value.bits()));
}

Register lower(ScalarOp op, DType result, std::span<const DType> types, Registers operands,
               bool is_for_gpu) {
  const DType holder = holder_of(result);
  if (op == ScalarOp::Select) return Register::apply(op, holder, operands);
  if (op == ScalarOp::Bitcast) {
    return is_sub_byte(result) ? operands[0] & low_bits(result) : bitcast(operands[0], holder);
  }
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = widen_held(operands[i], types[i], is_for_gpu);
  if (is_narrow_float(result)) {
    const Register wide = types[0] == DType::F64 ? round_to_odd(operands[0])
                                                 : lower_wide(op, DType::F32, operands, is_for_gpu);
    if (is_for_gpu && is_half(result)) return bitcast(cast(wide, result), holder);
    return cast(result == DType::BF16 ? encode_bfloat16(wide) : encode(wide, narrow_float(result)),
                holder);
  }
  Register wide = lower_wide(op, wide_type(result), operands, is_for_gpu);
  if (!is_sub_byte(result)) return wide;
  if (is_float(types[0])) {
    wide =
        minimum(maximum(wide, Scalar::lowest(result).to_int()), Scalar::highest(result).to_int());
  }
  return bitcast(wide, holder) & low_bits(result);
}

}  // namespace ingot::loops
