// The arith dialect, and affine's arithmetic of indices.
#include "base/complex.hpp"
#include "import/mlir/elements.hpp"
#include "import/mlir/standard/affine_map.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace arith {
namespace {

using enum ScalarOp;

Values reals(const Op& op, int count, bool are_floats) {
  const Items x = same_operands(op, count);
  if (x[0].imag || is_float(x[0].dtype()) != are_floats)
    fail("it takes {}, and not {}", are_floats ? "floats" : "integers", x[0].dtype());
  return leaves_of(x);
}

Item constant_op(Op& op) {
  const Attribute& value = op.attribute("value");
  const Type& type = op.result_type();
  const auto number = [&](const Attribute& x) {
    return constant(op.graph(), parse_scalar(x.text, part_type(type.element)));
  };
  if (value.kind == Attribute::Kind::Word) return number(value);
  if (value.kind == Attribute::Kind::List && value.items.size() == 2 && is_complex(type.element))
    return {number(value.items[0]), number(value.items[1])};
  return op.constant_of(value, type);
}

template <ScalarOp kOp>
Item float_op(Op& op) {
  const Values x = reals(op, 2, true);
  return compute(kOp, x[0], x[1]);
}

/// A NaN counts as missing.
template <ScalarOp kOp>
Item extreme_number_op(Op& op) {
  return map(reals(op, 2, true), [](const Exprs& e) {
    return where(is_nan(e[0]), e[1], where(is_nan(e[1]), e[0], compute(kOp, e[0], e[1])));
  });
}

/// Sizes have no sign to take off, and so stay known.
Values with_sign(const Values& x, bool is_unsigned) {
  const auto is_size = [](Value y) { return provably_le(0, formula_of(y).value_or(-1)); };
  return transformed(x, is_unsigned && !std::ranges::all_of(x, is_size) ? as_unsigned : as_signed);
}

template <ScalarOp kOp>
Item bits_op(Op& op) {
  const Values x = reals(op, 2, false);
  return compute(kOp, x[0], x[1]);
}

/// The points that don't take a branch must not divide by zero in it.
Value divisor(const Op& op, Value x) {
  const Value mask = op.scope().points().mask;
  return mask ? where(mask, x, 1) : x;
}

template <ScalarOp kOp, bool kIsUnsigned = false>
Item integer_op(Op& op) {
  const Values x = with_sign(reals(op, 2, false), kIsUnsigned);
  return wrapped(compute(kOp, x[0], kOp == Div || kOp == Rem ? divisor(op, x[1]) : x[1]),
                 op.input(0).dtype());
}

template <bool kRoundsUp, bool kIsUnsigned>
Item rounded_quotient_op(Op& op) {
  const Values x = with_sign(reals(op, 2, false), kIsUnsigned);
  const std::optional<Sym> a = formula_of(x[0]);
  const std::optional<Sym> b = formula_of(x[1]);
  if (x[0].rank() == 0 && a && b && !(a->is_constant() && b->is_constant()) && provably_le(1, *b))
    return dim_value(op.graph(), kRoundsUp ? ceil_div(*a, *b) : *a / *b);
  const Value by = divisor(op, x[1]);
  const Value below = floor_divide(x[0], by);
  return wrapped(kRoundsUp ? below + cast(not_equal(x[0] % by, 0), by.dtype()) : below,
                 op.input(0).dtype());
}

template <ScalarOp kOp>
Items carrying_op(Op& op) {
  const Values x = transformed(reals(op, 2, false), as_unsigned);
  const Value low = wrapped(compute(kOp, x[0], x[1]), op.input(0).dtype());
  return {low, less(kOp == Add ? as_unsigned(low) : x[0], x[1])};
}

template <bool kIsUnsigned>
Items wide_product_op(Op& op) {
  const Values x = with_sign(reals(op, 2, false), kIsUnsigned);
  const DType type = op.input(0).dtype();
  const Value high =
      type == DType::Bool ? x[0] * 0 : result_of(op, "chlo.mulhi", {x[0], x[1]}).real;
  return {wrapped(x[0] * x[1], type), wrapped(high, type)};
}

/// The generic form gives its number among `names`.
std::string_view predicate_of(const Op& op, const std::vector<std::string_view>& names) {
  const std::string_view given = op.attribute("predicate").text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (given == names[i] || given == std::to_string(i)) return names[i];
  }
  fail("the predicate {} is not one of {}", quote(given), fmt::join(names, ", "));
}

Value compared(std::string_view relation, Value a, Value b) {
  if (relation == "eq" || relation == "ne")
    return compute(relation == "eq" ? Equal : NotEqual, a, b);
  if (relation[0] == 'g') std::swap(a, b);
  return compute(relation[1] == 't' ? Less : LessEqual, a, b);
}

Item compare_integers_op(Op& op) {
  const std::string_view name =
      predicate_of(op, {"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"});
  const Values x = with_sign(reals(op, 2, false), name[0] == 'u');
  return compared(name.substr(name.size() - 2), x[0], x[1]);
}

Item compare_floats_op(Op& op) {
  const std::string_view name =
      predicate_of(op, {"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt",
                        "uge", "ult", "ule", "une", "uno", "true"});
  const Values x = reals(op, 2, true);
  if (name.size() > 3) return full(op.graph(), x[0].shape(), {DType::Bool, name == "true"});
  const Value unordered = is_nan(x[0]) | is_nan(x[1]);
  if (name == "ord" || name == "uno") return name == "ord" ? ~unordered : unordered;
  const Value holds = compared(name.substr(1), x[0], x[1]);
  return name == "one"                     ? holds & ~unordered
         : name[0] == 'o' || name == "une" ? holds
                                           : holds | unordered;
}

Item select_op(Op& op) {
  check_count("operands", op.count(), 3);
  const bool is_plain = op.scope().points().extents.empty();
  const Items x = is_plain ? op.alike(1, 3) : Items{op.input(1), op.input(2)};
  if (is_plain && op.real(0).rank() > 0) with_shape(op.real(0), x[0].shape());
  return choose(op.real(0), x[0], x[1]);
}

template <bool kIsUnsigned>
Item convert_op(Op& op) {
  if (op.find("roundingmode") && op.find("roundingmode")->text != "0")
    fail("it can only round to the nearest even");
  return convert_number(same_operands(op, 1)[0], op.result_type().element, kIsUnsigned);
}

Item bitcast_op(Op& op) {
  const DType type = op.result_type().element;
  if (is_complex(type) || bit_width(type) != bit_width(op.real(0).dtype()))
    fail("it can't turn {} into {}", op.input(0).dtype(), type);
  return bitcast(op.real(0), type);
}

/// Only the exponent of the scale counts.
template <ScalarOp kOp>
Item scaling_op(Op& op) {
  const Value scale = widen(cast(op.real(1), DType::F8E8M0FNU));
  const Value x = widen(op.real(0));
  return convert(compute(kOp, x, cast(scale, x.dtype())), op.result_type().element);
}

/// It combines the results of its map by `kOp`.
template <ScalarOp kOp>
Item affine_op(Op& op) {
  const AffineMap map(op.attribute("map"), op.scope().context().lines);
  const Values arguments =
      transformed(sequence(0, op.count()), [&](int i) { return index_operand(op, i); });
  const auto formulas = transformed(arguments, formula_of);
  const Values results =
      contains(formulas, std::nullopt)
          ? map(op.graph(), arguments)
          : transformed(map(transformed(formulas, [](const auto& x) { return x.value_or(0); })),
                        [&](const Sym& x) { return value_at_points(op, x); });
  if (results.empty() || (kOp == Add && results.size() > 1))
    fail("its map has {} results", results.size());
  return std::accumulate(results.begin() + 1, results.end(), results[0],
                         [](Value a, Value b) { return compute(kOp, a, b); });
}

}  // namespace
}  // namespace arith

Family arith_operators() {
  using namespace arith;
  using enum ScalarOp;
  return {
      {"affine.apply", affine_op<Add>},
      {"affine.max", affine_op<Max>},
      {"affine.min", affine_op<Min>},
      {"arith.addf", float_op<Add>},
      {"arith.addi", integer_op<Add>},
      {"arith.addui_extended", carrying_op<Add>},
      {"arith.andi", bits_op<And>},
      {"arith.bitcast", arith::bitcast_op},
      {"arith.ceildivsi", rounded_quotient_op<true, false>},
      {"arith.ceildivui", rounded_quotient_op<true, true>},
      {"arith.cmpf", compare_floats_op},
      {"arith.cmpi", compare_integers_op},
      {"arith.constant", arith::constant_op},
      {"arith.convertf", arith::convert_op<false>},
      {"arith.divf", float_op<Div>},
      {"arith.divsi", integer_op<Div>},
      {"arith.divui", integer_op<Div, true>},
      {"arith.extf", arith::convert_op<false>},
      {"arith.extsi", arith::convert_op<false>},
      {"arith.extui", arith::convert_op<true>},
      {"arith.floordivsi", rounded_quotient_op<false, false>},
      {"arith.fptosi", arith::convert_op<false>},
      {"arith.fptoui", arith::convert_op<true>},
      {"arith.index_cast", arith::convert_op<false>},
      {"arith.index_castui", arith::convert_op<true>},
      {"arith.maximumf", float_op<Max>},
      {"arith.maxnumf", extreme_number_op<Max>},
      {"arith.maxsi", integer_op<Max>},
      {"arith.maxui", integer_op<Max, true>},
      {"arith.minimumf", float_op<Min>},
      {"arith.minnumf", extreme_number_op<Min>},
      {"arith.minsi", integer_op<Min>},
      {"arith.minui", integer_op<Min, true>},
      {"arith.mulf", float_op<Mul>},
      {"arith.muli", integer_op<Mul>},
      {"arith.mulsi_extended", wide_product_op<false>},
      {"arith.mului_extended", wide_product_op<true>},
      {"arith.negf", [](Op& op) { return Item(-reals(op, 1, true)[0]); }},
      {"arith.ori", bits_op<Or>},
      {"arith.remf", float_op<Rem>},
      {"arith.remsi", integer_op<Rem>},
      {"arith.remui", integer_op<Rem, true>},
      {"arith.scaling_extf", scaling_op<Mul>},
      {"arith.scaling_truncf", scaling_op<Div>},
      {"arith.select", arith::select_op},
      {"arith.shli", integer_op<ShiftLeft>},
      {"arith.shrsi", integer_op<ShiftRight>},
      {"arith.shrui", integer_op<ShiftRight, true>},
      {"arith.sitofp", arith::convert_op<false>},
      {"arith.subf", float_op<Sub>},
      {"arith.subi", integer_op<Sub>},
      {"arith.subui_extended", carrying_op<Sub>},
      {"arith.truncf", arith::convert_op<false>},
      {"arith.trunci", arith::convert_op<false>},
      {"arith.uitofp", arith::convert_op<true>},
      {"arith.xori", bits_op<Xor>},
      {"complex.constant", arith::constant_op},
      {"tensor.bitcast", arith::bitcast_op},
  };
}

}  // namespace ingot::mlir
