// Operations on the bits of integers and floats.
#include <charconv>

#include "base/complex.hpp"
#include "base/narrow_float.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

using enum ScalarOp;

template <ScalarOp kOp>
Item bitwise_op(Op& op) {
  return compute(kOp, op.real(0), op.uniform(2)[1].real);
}

DType signed_type(DType type) { return parse_dtype(fmt::format("int{}", bit_width(type))).value(); }

Value integer_input(const Op& op) {
  if (!is_integer(op.real(0).dtype()))
    fail("its operands must be integers, but are {}", op.input(0));
  return op.real(0);
}

template <DType (*kAs)(DType)>
Item shift_right_op(Op& op) {
  const DType type = integer_input(op).dtype();
  return map(leaves_of(op.uniform(2)), [&](const Exprs& e) {
    return bitcast(bitcast(e[0], kAs(type)) >> bitcast(e[1], kAs(type)), type);
  });
}

/// As an unsigned integer of at least 32 bits.
Expr wide_bits(Expr x) {
  return cast(bitcast(x, unsigned_type(x.dtype())),
              size_of(x.dtype()) == 8 ? DType::U64 : DType::U32);
}

/// Sums neighbouring fields of 1, 2, 4... bits.
Expr count_ones(Expr x) {
  for (int width = 1; width < bit_width(x.dtype()); width *= 2) {
    const uint64_t mask = ~uint64_t{0} / ((uint64_t{1} << width) + 1);
    x = (x & mask) + (x >> width & mask);
  }
  return x;
}

Item leading_zeros_op(Op& op) {
  return map(integer_input(op), [](Expr x) {
    Expr filled = wide_bits(x);
    for (int width = 1; width < bit_width(x.dtype()); width *= 2) filled = filled | filled >> width;
    return cast(bit_width(x.dtype()) - count_ones(filled), x.dtype());
  });
}

Item high_product_op(Op& op) {
  const DType type = integer_input(op).dtype();
  return map(leaves_of(op.uniform(2)), [&](const Exprs& e) {
    const DType wide = is_signed_integer(type) ? DType::I64 : DType::U64;
    if (size_of(type) < 8)
      return cast(cast(e[0], wide) * cast(e[1], wide) >> bit_width(type), type);
    const auto low = [](Expr x) { return x & UINT32_MAX; };
    const Expr carry = bitcast(bitcast(low(e[0]) * low(e[1]), DType::U64) >> 32, type);
    const Expr first = (e[0] >> 32) * low(e[1]) + carry;
    const Expr second = low(e[0]) * (e[1] >> 32) + low(first);
    return (e[0] >> 32) * (e[1] >> 32) + (first >> 32) + (second >> 32);
  });
}

/// A wider element is a last axis of narrower ones, the low bits first.
Value reinterpreted(Value x, DType type) {
  const int from = bit_width(x.dtype());
  const int to = bit_width(type);
  if (from == to) return bitcast(x, type);
  const auto bits_of = [](DType of) { return of == DType::Bool ? of : unsigned_type(of); };
  const DType word = unsigned_type(from > to ? x.dtype() : type);
  const int count = std::max(from, to) / std::min(from, to);
  const Value shifts = cast(
      iota(x.graph(), {count}, [&](const Index& i) { return i[0] * std::min(from, to); }), word);
  const Value bits = cast(bitcast(x, bits_of(x.dtype())), word);
  if (from > to)
    return bitcast(
        cast(unsqueeze(bits, {-1}) >> shifts & (~uint64_t{0} >> (64 - to)), bits_of(type)), type);
  x.graph().require_equal(x.dim(-1), count, fmt::format("the last size must be {}", count));
  return bitcast(reduce(bits << shifts, Or, {-1}), type);
}

Item bitcast_op(Op& op) {
  const Item& x = op.input(0);
  const DType type = op.result_type().element;
  if (is_complex(type) != bool{x.imag}) fail("it can't turn {} into {}", x.dtype(), type);
  if (x.imag && x.dtype() != type) fail("it is not supported between complex types");
  return x.imag ? x : reinterpreted(x.real, type);
}

/// Widths of the exponent and of the mantissa.
std::pair<int, int> format_of(DType type) {
  if (is_narrow_float(type))
    return {narrow_float(type).exponent_bits, narrow_float(type).mantissa_bits};
  if (!is_float(type)) fail("it is not supported on {}", type);
  return type == DType::F32 ? std::pair(8, 23) : std::pair(11, 52);
}

std::pair<int64_t, int64_t> reduced_format(const Op& op) {
  if (!op.find("format")) return {op.integer("exponent_bits"), op.integer("mantissa_bits")};
  const std::string_view text = op.attribute("format").text;
  std::pair<int64_t, int64_t> format{0, -1};
  const size_t middle = text.find('m');
  if (text.starts_with('e') && middle != std::string_view::npos) {
    std::from_chars(text.begin() + 1, text.begin() + middle, format.first);
    std::from_chars(text.begin() + middle + 1, text.end(), format.second);
  }
  return format;
}

Item reduce_precision_op(Op& op) {
  const auto [exponent, mantissa] = reduced_format(op);
  const auto [own_exponent, own_mantissa] = format_of(op.real(0).dtype());
  if (exponent < 1 || mantissa < 0)
    fail("its format must have a bit of exponent, as e5m10 has five");
  return map(op.real(0), [&](Expr x) {
    Expr bits = bitcast(x, unsigned_type(x.dtype()));
    if (const int dropped = own_mantissa - std::min<int64_t>(mantissa, own_mantissa); dropped > 0)
      bits = (bits + ((uint64_t{1} << (dropped - 1)) - 1) + (bits >> dropped & 1)) >>
             dropped << dropped;
    Expr y = bitcast(bits, x.dtype());
    if (exponent < own_exponent) {
      // What is too small for a normal number becomes 0.
      const int bias = (1 << (exponent - 1)) - 1;
      y = where(greater_equal(abs(y), std::ldexp(1.0, bias + 1)), y * HUGE_VAL,
                where(less(abs(y), std::ldexp(1.0, 1 - bias)), y * 0, y));
    }
    // Without a mantissa there is no NaN.
    return where(is_nan(x), mantissa == 0 ? x.literal({x.dtype(), HUGE_VAL}) : x, y);
  });
}

Item next_after_op(Op& op) {
  format_of(op.real(0).dtype());
  return map(leaves_of(op.uniform(2)), [](const Exprs& e) {
    const DType type = e[0].dtype();
    const Expr bits = bitcast(e[0], unsigned_type(type));
    const Expr least = e[0].literal(Scalar::from_bits(type, 1));
    const Expr grows = equal(less(e[0], e[1]), greater(e[0], 0));
    const Expr next = where(equal(e[0], 0), where(less(e[1], 0), -least, least),
                            bitcast(where(grows, bits + 1, bits - 1), type));
    return where(is_nan(e[0]) | is_nan(e[1]), NAN, where(equal(e[0], e[1]), e[1], next));
  });
}

}  // namespace

DType unsigned_type(DType type) {
  const std::optional<DType> found = parse_dtype(fmt::format("uint{}", bit_width(type)));
  if (!found) fail("it is not supported on {}", type);
  return *found;
}

Expr total_order(Expr x) {
  const Expr bits = bitcast(x, signed_type(x.dtype()));
  return where(less(bits, 0), bits ^ bits.literal(Scalar::highest(bits.dtype())), bits);
}

Family bits_operators() {
  return {
      {"chlo.mulhi", high_product_op},
      {"chlo.next_after", next_after_op},
      {"stablehlo.and", bitwise_op<And>},
      {"stablehlo.bitcast_convert", bitcast_op},
      {"stablehlo.count_leading_zeros", leading_zeros_op},
      {"stablehlo.not", [](Op& op) { return Item(~op.real(0)); }},
      {"stablehlo.or", bitwise_op<Or>},
      {"stablehlo.popcnt",
       [](Op& op) {
         return Item(map(integer_input(op),
                         [](Expr x) { return cast(count_ones(wide_bits(x)), x.dtype()); }));
       }},
      {"stablehlo.reduce_precision", reduce_precision_op},
      {"stablehlo.shift_left", bitwise_op<ShiftLeft>},
      {"stablehlo.shift_right_arithmetic", shift_right_op<signed_type>},
      {"stablehlo.shift_right_logical", shift_right_op<unsigned_type>},
      {"stablehlo.xor", bitwise_op<Xor>},
  };
}

}  // namespace ingot::mlir
