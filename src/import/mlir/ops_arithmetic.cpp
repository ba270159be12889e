// Arithmetic, comparisons and conversions, element by element.
#include "base/complex.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

using enum ScalarOp;

Item add_op(Op& op) {
  const Items x = op.uniform(2);
  return each(x[0], x[1],
              [](Value a, Value b) { return a.dtype() == DType::Bool ? a | b : a + b; });
}

/// A divisor of 0 gives all ones, and leaves the dividend as the remainder, as in XLA.
Value divide_integers(ScalarOp op, Value a, Value b) {
  const std::optional<Tensor> known = behind_views(b).node().as<prim::Constant>()
                                          ? a.graph().statics().tensor(behind_views(b))
                                          : std::nullopt;
  if (known && known->size() == 1 && get_element(*known, 0).bits() != 0) return compute(op, a, b);
  return map({a, b}, [&](const Exprs& e) {
    const Expr is_zero = equal(e[1], 0);
    return where(is_zero, op == Div ? operand_like(e[0], -1) : e[0],
                 compute(op, e[0], where(is_zero, 1, e[1])));
  });
}

Item remainder_op(Op& op) {
  const Items x = op.uniform(2);
  return is_integer(op.real(0).dtype()) ? divide_integers(Rem, x[0].real, x[1].real)
                                        : x[0].real % x[1].real;
}

/// Complex numbers are ordered by their real parts first.
Value is_before(const Item& a, const Item& b, bool or_equal) {
  const ScalarOp last = or_equal ? LessEqual : Less;
  if (a.imag) return less(a.real, b.real) | (equal(a.real, b.real) & compute(last, a.imag, b.imag));
  const auto number = [](Value x) { return x.dtype() == DType::Bool ? cast(x, DType::U8) : x; };
  return compute(last, number(a.real), number(b.real));
}

Item extreme(ScalarOp op, const Item& a, const Item& b) {
  if (a.imag) return choose(op == Max ? is_before(b, a, false) : is_before(a, b, false), a, b);
  return compute(a.dtype() != DType::Bool ? op : op == Max ? Or : And, a.real, b.real);
}

template <ScalarOp kOp>
Item extreme_op(Op& op) {
  const Items x = op.uniform(2);
  return extreme(kOp, x[0], x[1]);
}

/// An operand that is a scalar, or has the shape of `like`.
Item spread_over(const Item& x, const Item& like) {
  return x.rank() == 0 ? each(x, [&](Value part) { return broadcast_to(part, like.shape()); })
                       : with_shape(x, like.shape());
}

Item clamp_op(Op& op) {
  const Item& x = op.input(1);
  if (op.input(0).dtype() != x.dtype() || op.input(2).dtype() != x.dtype())
    fail("its operands must have one element type");
  return extreme(Min, extreme(Max, x, spread_over(op.input(0), x)), spread_over(op.input(2), x));
}

Item select_op(Op& op) {
  const Items x = op.alike(1, 3);
  return choose(spread_over(op.real(0), x[0]).real, x[0], x[1]);
}

Item compare_op(Op& op) {
  Items x = op.uniform(2);
  const DType type = x[0].dtype();
  const std::string_view kind = op.word("compare_type", 1);
  const std::string_view usual = is_float(part_type(type)) ? "FLOAT"
                                 : is_signed_integer(type) ? "SIGNED"
                                                           : "UNSIGNED";
  if (kind == "TOTALORDER" && is_float(type)) {
    x = {map(x[0].real, total_order), map(x[1].real, total_order)};
  } else if (!kind.empty() && kind != "NOTYPE" && kind != usual) {
    fail("a comparison of {} must be {}, and not {}", type, usual, quote(kind));
  }
  const std::string_view direction = op.word("comparison_direction");
  if (direction == "LT" || direction == "LE") return is_before(x[0], x[1], direction == "LE");
  if (direction == "GT" || direction == "GE") return is_before(x[1], x[0], direction == "GE");
  if (direction != "EQ" && direction != "NE")
    fail("the direction {} is not one of EQ, NE, LT, LE, GT, GE", quote(direction));
  const Item parts = each(x[0], x[1], [&](Value a, Value b) {
    return compute(direction == "EQ" ? Equal : NotEqual, a, b);
  });
  return parts.imag ? compute(direction == "EQ" ? And : Or, parts.real, parts.imag) : parts.real;
}

Item abs_op(Op& op) {
  const Item x = op.uniform(1)[0];
  return x.imag ? map_complex({x}, [](const auto& z) { return Complex{magnitude(z[0]), z[0].im}; })
                      .real
                : abs(x.real);
}

Item sign_op(Op& op) {
  const Item x = op.uniform(1)[0];
  if (!x.imag)
    return map(x.real, [](Expr e) { return where(greater(e, 0), 1, where(less(e, 0), -1, e)); });
  return map_complex({x}, [](const auto& z) {
    const Expr size = magnitude(z[0]);
    return z[0] * where(equal(size, 0), 0, 1 / size);
  });
}

Item round_away_op(Op& op) {
  return map(op.real(0), [](Expr x) {
    const Expr whole = where(less(x, 0), ceil(x), floor(x));
    return where(greater_equal(x - whole, 0.5), whole + 1,
                 where(less_equal(x - whole, -0.5), whole - 1, whole));
  });
}

Item complex_op(Op& op) {
  const Items x = op.uniform(2);
  if (x[0].dtype() != DType::F32 && x[0].dtype() != DType::F64)
    fail("its parts must be f32 or f64");
  return {x[0].real, x[1].real};
}

Item imag_op(Op& op) {
  const Item& x = op.input(0);
  return x.imag ? x.imag : full(op.graph(), x.shape(), {x.dtype(), 0});
}

/// CHLO's twin of an operation. It broadcasts as NumPy does, unless it says where the axes go.
template <Item (*kBuild)(Op&)>
Item broadcasting_op(Op& op) {
  check_count("operands", op.count(), 2);
  Items x{op.input(0), op.input(1)};
  const int rank = std::max(x[0].rank(), x[1].rank());
  if (const Axes places = op.axes("broadcast_dimensions", rank); !places.empty()) {
    Item& lower = x[0].rank() < rank ? x[0] : x[1];
    check_count("broadcast_dimensions", places.size(), lower.rank());
    if (!std::ranges::is_sorted(places)) fail("its broadcast_dimensions must rise");
    lower = each(lower, [&](Value part) { return unsqueeze(part, other_axes(places, rank)); });
  }
  Op plain(op.scope(), op.syntax(), with_leaves(x, broadcast_together(leaves_of(x))));
  return kBuild(plain);
}

Item divide_op(Op& op) { return divide(op.uniform(2)[0], op.uniform(2)[1]); }
Item multiply_op(Op& op) { return op.uniform(2)[0] * op.uniform(2)[1]; }
Item subtract_op(Op& op) { return op.uniform(2)[0] - op.uniform(2)[1]; }

Item map_op(Op& op) {
  const Items x = op.alike(0, op.count());
  if (op.axes("dimensions", x[0].rank()) != sequence(0, x[0].rank()))
    fail("its dimensions must be all the axes, in order");
  const Items result{convert(x[0], op.result_type().element)};
  return with_leaves(result, op.scalar_region(0, x, &result).map(leaves_of(x)))[0];
}

template <int kSign>
Item is_infinite_op(Op& op) {
  return map(op.real(0), [](Expr x) {
    const Expr wide = cast(x, DType::F64);
    return equal(kSign == 0 ? abs(wide) : wide * kSign, HUGE_VAL);
  });
}

}  // namespace

Item divide(const Item& a, const Item& b) {
  if (b.imag) return map_complex({a, b}, [](const auto& z) { return z[0] / z[1]; });
  return each(a, [&](Value part) {
    return is_integer(part.dtype()) ? divide_integers(Div, part, b.real) : part / b.real;
  });
}

Family arithmetic_operators() {
  return {
      {"chlo.broadcast_add", broadcasting_op<add_op>},
      {"chlo.broadcast_compare", broadcasting_op<compare_op>},
      {"chlo.broadcast_complex", broadcasting_op<complex_op>},
      {"chlo.broadcast_divide", broadcasting_op<divide_op>},
      {"chlo.broadcast_maximum", broadcasting_op<extreme_op<Max>>},
      {"chlo.broadcast_minimum", broadcasting_op<extreme_op<Min>>},
      {"chlo.broadcast_multiply", broadcasting_op<multiply_op>},
      {"chlo.broadcast_remainder", broadcasting_op<remainder_op>},
      {"chlo.broadcast_subtract", broadcasting_op<subtract_op>},
      {"chlo.conj", [](Op& op) { return conjugate(op.input(0)); }},
      {"chlo.is_inf", is_infinite_op<0>},
      {"chlo.is_neg_inf", is_infinite_op<-1>},
      {"chlo.is_pos_inf", is_infinite_op<1>},
      {"chlo.square", [](Op& op) { return op.input(0) * op.input(0); }},
      {"stablehlo.abs", abs_op},
      {"stablehlo.add", add_op},
      {"stablehlo.ceil", [](Op& op) { return Item(ceil(op.real(0))); }},
      {"stablehlo.clamp", clamp_op},
      {"stablehlo.compare", compare_op},
      {"stablehlo.complex", complex_op},
      {"stablehlo.convert", [](Op& op) { return convert(op.input(0), op.result_type().element); }},
      {"stablehlo.divide", divide_op},
      {"stablehlo.floor", [](Op& op) { return Item(floor(op.real(0))); }},
      {"stablehlo.imag", imag_op},
      {"stablehlo.is_finite", [](Op& op) { return Item(less(abs(widen(op.real(0))), HUGE_VAL)); }},
      {"stablehlo.map", map_op},
      {"stablehlo.maximum", extreme_op<Max>},
      {"stablehlo.minimum", extreme_op<Min>},
      {"stablehlo.multiply", multiply_op},
      {"stablehlo.negate", [](Op& op) { return each(op.input(0), [](Value x) { return -x; }); }},
      {"stablehlo.real", [](Op& op) { return Item(op.input(0).real); }},
      {"stablehlo.remainder", remainder_op},
      {"stablehlo.round_nearest_afz", round_away_op},
      {"stablehlo.round_nearest_even", [](Op& op) { return Item(round(op.real(0))); }},
      {"stablehlo.select", select_op},
      {"stablehlo.sign", sign_op},
      {"stablehlo.subtract", subtract_op},
  };
}

}  // namespace ingot::mlir
