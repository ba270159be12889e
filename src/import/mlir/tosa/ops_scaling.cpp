// Integers from one scale to another, by a multiplier or through a table.
#include "import/mlir/standard/scalars.hpp"
#include "import/mlir/tosa/common.hpp"

namespace ingot::mlir::tosa {
namespace {

bool is_known_from(Value x, int64_t least, int64_t most) {
  const std::optional<Tensor> known = x.graph().statics().tensor(x);
  return known && std::ranges::all_of(sequence(0, known->size()), [&](int i) {
           const int64_t element = get_element(*known, i).to_int();
           return least <= element && element <= most;
         });
}

/// x / 2^(shift + 1), with ties rounded up.
Expr halved_after_shift(Expr x, Expr shift) { return ((x >> shift) + 1) >> 1; }

Expr scale_in_64_bits(Expr x, Expr multiplier, Expr shift, bool rounds_twice) {
  Expr product = x * multiplier;
  if (rounds_twice) {
    const Expr nudge = operand_like(x, 1 << 30);
    product = product + where(greater(shift, 31), where(less(x, 0), -nudge, nudge), 0);
  }
  return cast(halved_after_shift(product, shift - 1), DType::I32);
}

/// The same from the product's high half, which vectors of int32 can compute.
Expr scale_in_32_bits(Expr x, Expr multiplier, Expr shift, bool rounds_twice) {
  const auto sign = [](Expr e) { return e >> 31; };
  if (!rounds_twice)
    return halved_after_shift(mul_high(x, multiplier) + sign(x * multiplier), shift - 33);
  // Where twice the multiplier wraps, it is short by 2^32.
  const Expr doubled = multiplier + multiplier;
  return halved_after_shift(mul_high(x, doubled) + (x & sign(doubled)) + sign(x), shift - 32);
}

bool rounds_twice(const Op& op) {
  // INEXACT_ROUND allows any result that is near, and so the exact one.
  return case_of(op, "rounding_mode", {"SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"}) == 2;
}

Item apply_scale_op(Op& op) {
  const Values x = operands(op, 3);
  return apply_scale(x[0], x[1], x[2], rounds_twice(op));
}

Item rescale_op(Op& op) {
  const Values in = operands(op, 5);
  const DType type = op.result_type().element;
  if (!is_integer(in[0].dtype()) || !is_integer(type) || size_of(type) > 4)
    fail("it takes integers, and gives i8, i16 or i32");
  const DType multipliers = flag(op, "scale32") ? DType::I32 : DType::I16;
  if (in[1].dtype() != multipliers) fail("by its scale32, the multiplier must be {}", multipliers);
  const bool is_per_channel = flag(op, "per_channel");
  const auto parameter = [&](int position) {
    if (!is_per_channel) return single(op, position);
    if (in[0].rank() == 0) fail("with per_channel, its input must have an axis");
    return with_shape(op.input(position), {in[0].dim(-1)}).real;
  };

  const Value x = flag(op, "input_unsigned") ? as_unsigned(in[0]) : in[0];
  const DType stored = flag(op, "output_unsigned") ? unsigned_type(type) : type;
  const DType wide = size_of(x.dtype()) > 4 ? DType::I64 : DType::I32;
  const Value scaled = apply_scale(cast(x, wide) - cast(zero_point(op, 3, x.dtype()), wide),
                                   parameter(1), parameter(2), rounds_twice(op));
  return map({scaled, zero_point(op, 4, stored)}, [&](const Exprs& e) {
    return cast(saturated(e[0] + cast(e[1], DType::I32), stored), type);
  });
}

Item table_op(Op& op) {
  constexpr int kFractionBits = 7;
  const Values in = operands(op, 2);
  const DType type = in[0].dtype();
  if ((type != DType::I8 && type != DType::I16) || in[1].dtype() != type)
    fail("its input and its table must both be i8 or i16");
  const Value table = with_shape(in[1], {type == DType::I8 ? 256 : 513}).real;
  const Value x = cast(in[0], DType::I32) - Scalar::lowest(type).to_int();
  if (type == DType::I8) return take(table, x, 0);
  const auto entry = [&](int step) {
    return cast(take(table, (x >> kFractionBits) + step, 0), DType::I32);
  };
  return (entry(0) << kFractionBits) + (entry(1) - entry(0)) * (x & ((1 << kFractionBits) - 1));
}

}  // namespace

Value apply_scale(Value x, Value multiplier, Value shift, bool rounds_twice) {
  if (!std::ranges::all_of(Values{x, multiplier, shift}, is_integer, &Value::dtype))
    fail("its value, multiplier and shift must be integers");
  const bool is_narrow = size_of(x.dtype()) <= 4 && is_known_from(multiplier, 0, INT32_MAX) &&
                         is_known_from(shift, rounds_twice ? 32 : 33, 62);
  const DType type = is_narrow ? DType::I32 : DType::I64;
  return map({x, folded(cast(multiplier, type)), folded(cast(shift, type))}, [&](const Exprs& e) {
    return (is_narrow ? scale_in_32_bits : scale_in_64_bits)(cast(e[0], type), e[1], e[2],
                                                             rounds_twice);
  });
}

Family scaling_operators() {
  return {
      {"tosa.apply_scale", apply_scale_op},
      {"tosa.rescale", rescale_op},
      {"tosa.table", table_op},
  };
}

}  // namespace ingot::mlir::tosa
