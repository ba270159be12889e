#include "rewrite/fixed_point/arithmetic.hpp"

#include "ops/quantized/quantization.hpp"
#include "rewrite/fixed_point/constants.hpp"

namespace ingot::fixed_point {
namespace {

/// A product of two int32 that fill their types keeps at least so many bits in its high word.
constexpr int kBitsOfHighProduct = 28;
/// A float result is as accurate as if its widest possible range had so many bits.
constexpr int kBitsOfResult = 14;

/// The error that each part of a sum may add, in steps of the grid.
double tolerance(Accuracy accuracy) { return accuracy == Accuracy::Full ? 0x1p-13 : 0x1p-5; }

/// The most doublings that keep `x` below 2 to the power of `bits`.
int headroom(double x, int bits) { return x > 0 ? bits - 1 - std::ilogb(x) : 2 * bits; }

Value scaled_to(DType type, Value x, int exponent) {
  return simplest(cast(round(x * std::ldexp(1, exponent)), type));
}

/// The whole number of factors that is nearest to `offset`, within a bound.
Value bias_for(Value offset, Value factor, double bound) {
  return simplest(map({offset, factor}, [&](const Exprs& e) {
    return where(equal(e[1], 0), 0, minimum(maximum(round(e[0] / e[1]), -bound), bound)) + 0;
  }));
}

Value with_bias(Value sums, Value bias) {
  return uniform_number(bias) == 0 ? sums : sums + simplest(cast(bias, DType::I32));
}

class Sum {
 public:
  /// `x` counts steps, and its bounds are left to the caller.
  Sum(Linear x, Accuracy accuracy) : x_(std::move(x)), accuracy_(accuracy) {
    for (Term& term : x_.terms) {
      if (term.kind == Term::Kind::Product) take_offset_into(term);
    }
    const double total = x_.reach() + largest_magnitude(x_.offset) + 256;
    point_ = headroom(total, 31);
    const auto is_long = [&, most = std::ldexp(tolerance(accuracy), point_ + 1)](const Term& term) {
      return term.kind == Term::Kind::Product || term.bound > most;
    };
    is_long_ = transformed(x_.terms, is_long);
    for (const Term& term : x_.terms) {
      if (is_long(term))
        point_ = std::min(
            point_, headroom(largest_magnitude(term.factor) * term.bound, kBitsOfHighProduct));
    }
  }

  bool is_accurate() const { return std::ldexp(1, -point_) <= 8 * tolerance(accuracy_); }

  /// Then exact ties are common, as in the mean of four bytes.
  bool has_few_bits() const {
    const auto is_short = [](Value x) {
      return largest_magnitude(x * 0x1p20 - round(x * 0x1p20)) == 0;
    };
    return is_short(x_.offset) &&
           std::ranges::all_of(x_.terms, is_short, std::mem_fn(&Term::factor));
  }

  /// Whether the rounding of one high product is all the rounding that is needed.
  bool needs_no_point() const {
    if (point_ < 0 || is_long_ != std::vector{true} || uniform_number(x_.offset) != 0) return false;
    // The multiplier then has 32 bits after the point. Its error counts where nothing saturates.
    const Term& term = x_.terms[0];
    const double largest = std::min(term.bound, 256 / extreme(abs(term.factor), ScalarOp::Min));
    return std::ldexp(largest, -33) <= 4 * tolerance(accuracy_);
  }

  int most_point() const { return point_; }

  /// The sum and `more`, times 2 to the power of `point`.
  Value at(int point, double more) const {
    Value rest = round((x_.offset + more) * std::ldexp(1, point));
    Values parts;
    for (size_t i = 0; const Term& term : x_.terms) {
      if (is_long_[i++]) {
        parts.push_back(high_product(term, point));
        continue;
      }
      const Value multiplier = scaled_to(DType::I32, term.factor, point);
      const Node& source = term.integers.node();
      const std::optional<double> zero = source.as<composites::LessZeroPoint>()
                                             ? uniform_number(source.operands[1])
                                             : std::nullopt;
      if (zero) rest = rest - cast(multiplier, DType::F64) * *zero;
      parts.push_back((zero ? cast(source.operands[0], DType::I32) : term.integers) * multiplier);
    }
    // A zero point may take the constant out of range, but the sum wraps back.
    Value total = simplest(cast(cast(rest, DType::I64), DType::I32));
    for (const Value& part : parts) total = uniform_number(total) == 0 ? part : part + total;
    return total;
  }

 private:
  /// A multiplier for each channel is most of what a small layer stores beside its weights.
  DType multiplier_type(const Term& term) const {
    return accuracy_ == Accuracy::Compact && term.factor.rank() > 0 ? DType::I16 : DType::I32;
  }

  int exponent_of(const Term& term) const {
    // The factor is a little larger here, so that rounding can't carry it out of the type.
    return headroom(largest_magnitude(term.factor) * (1 + 0x1p-14),
                    bit_width(multiplier_type(term)) - 1);
  }

  /// The correction for the zero point is added to a product's sums anyway, so a bias is free
  /// there.
  void take_offset_into(Term& term) {
    if (multiplier_type(term) == DType::I16) {
      const double unit = std::ldexp(1, -std::min(exponent_of(term), 32));
      term.factor = simplest(round(term.factor / unit) * unit);
    }
    const Value bias = bias_for(x_.offset, term.factor, term.bound);
    x_.offset = simplest(x_.offset - bias * term.factor);
    if (largest_magnitude(x_.offset) <= tolerance(accuracy_))
      x_.offset = bias.literal({DType::F64, 0});
    term.integers = with_bias(term.integers, bias);
    term.bound += largest_magnitude(bias);
  }

  Value high_product(const Term& term, int point) const {
    const int exponent = std::min(exponent_of(term), 32 + point);
    const int shift = 32 + point - exponent;
    const int of_integers = std::min(shift, headroom(term.bound, 31));
    const Value multiplier = scaled_to(multiplier_type(term), term.factor, exponent);
    return map({term.integers, multiplier}, [&](const Exprs& e) {
      const auto shifted = [](Expr x, int bits) { return bits == 0 ? x : x << bits; };
      return mul_high(shifted(e[0], of_integers),
                      shifted(cast(e[1], DType::I32), shift - of_integers));
    });
  }

  Linear x_;
  Accuracy accuracy_;
  int point_;
  /// For each term, whether its integers leave too few bits for a plain product.
  std::vector<bool> is_long_;
};

Value within(Value x, int low, int high, const ByteGrid& grid) {
  return map(x, [&](Expr e) {
    const bool is_wide = e.dtype() != grid.type;
    if (is_wide || low > grid.nearest(-HUGE_VAL)) e = maximum(e, low);
    if (is_wide || high < grid.nearest(HUGE_VAL)) e = minimum(e, high);
    return cast(e, grid.type);
  });
}

/// The bytes themselves, if they lie on the grid already.
std::optional<Value> as_bytes(const Linear& steps, const ByteGrid& grid) {
  const Node& source = steps.terms[0].integers.node();
  const bool is_same = steps.terms.size() == 1 && source.as<composites::LessZeroPoint>() &&
                       source.operands[0].dtype() == grid.type &&
                       uniform_number(source.operands[1]) == grid.zero_point &&
                       uniform_number(steps.terms[0].factor) == 1 &&
                       uniform_number(steps.offset) == 0;
  return is_same ? std::optional(source.operands[0]) : std::nullopt;
}

Linear in_steps(Linear x, double step) {
  for (Term& term : x.terms) term.factor = simplest(term.factor / step);
  x.offset = simplest(x.offset / step);
  return x;
}

}  // namespace

std::optional<ByteGrid> ByteGrid::of(const Node& node) {
  const auto* quantization = node.as<composites::Quantize>();
  if (quantization ? quantization->precision != DType::F32 : !node.as<composites::Dequantize>())
    return std::nullopt;
  const Values& in = node.operands;
  const DType real = quantization ? in[0].dtype() : node.types[0].dtype;
  const DType stored = quantization ? node.types[0].dtype : in[0].dtype();
  if (real != DType::F32 || !is_byte(stored) || product(in[1].shape()) != 1 ||
      product(in[2].shape()) != 1 || in[2].dtype() != stored)
    return std::nullopt;
  const std::optional<double> scale = uniform_number(in[1]);
  const std::optional<double> zero_point = uniform_number(in[2]);
  if (!scale || !zero_point || !std::isnormal(static_cast<float>(*scale)) || *scale < 0)
    return std::nullopt;
  return ByteGrid{stored, static_cast<float>(*scale), static_cast<int>(*zero_point)};
}

Value ByteGrid::quantize(Value x) const {
  return ingot::quantize(x, {x.literal({DType::F32, scale}), x.literal({type, zero_point})}, type);
}

Value ByteGrid::dequantize(Value bytes) const {
  return ingot::dequantize(bytes,
                           {bytes.literal({DType::F32, scale}), bytes.literal({type, zero_point})});
}

int ByteGrid::nearest(double x) const {
  return Scalar(type, std::rint(static_cast<float>(x) / scale) + static_cast<float>(zero_point))
      .to_int();
}

std::optional<Value> round_to_grid(const Linear& x, const ByteGrid& grid, Accuracy accuracy) {
  const auto finish = [&](Value y) {
    return within(y, grid.nearest(x.low), grid.nearest(x.high), grid);
  };
  const Linear steps = in_steps(x, grid.scale);
  if (const auto bytes = as_bytes(steps, grid)) return finish(*bytes);

  const Sum sum(steps, accuracy);
  const bool has_ties = accuracy == Accuracy::Full && sum.has_few_bits();
  if (!has_ties && sum.needs_no_point()) return finish(sum.at(0, grid.zero_point));
  if (!sum.is_accurate()) return std::nullopt;
  const int point = sum.most_point();
  return finish(map(sum.at(point, grid.zero_point + 0.5), [&](Expr e) {
    // Of all sums that give an odd step, only a tie drops to the one below.
    return (has_ties ? e - (((e >> point) ^ grid.zero_point) & 1) : e) >> point;
  }));
}

std::optional<Value> evaluate(const Linear& x, Accuracy accuracy) {
  const double step = std::ldexp(1, -headroom(x.reach(), kBitsOfResult));
  const Sum sum(in_steps(x, step), accuracy);
  const double unit = std::ldexp(step, -sum.most_point());
  if (!sum.is_accurate() || !std::isnormal(static_cast<float>(unit))) return std::nullopt;
  return map(sum.at(sum.most_point(), 0), [&](Expr e) {
    e = cast(e, DType::F32) * unit;
    if (x.low > -HUGE_VAL) e = maximum(e, x.low);
    return x.high < HUGE_VAL ? minimum(e, x.high) : e;
  });
}

}  // namespace ingot::fixed_point
