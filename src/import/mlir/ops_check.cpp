// Checks of a test's own values, and of the sizes that jax.export assumed.
#include "import/mlir/elements.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

using Agreement = std::function<Expr(Expr actual, Expr expected)>;

/// It is left for the compiled code, even where the values are constants.
Items require_all(const Op& op, Value holds, std::string_view what) {
  const Value all = reduce(holds, ScalarOp::And, sequence(0, holds.rank()));
  op.graph().add(prim::BindDim{op.graph().fresh_dim(),
                               fmt::format("the check failed: {}", what),
                               {Cause::Kind::ResultsDiffer}},
                 {cast(all, DType::I64) - 1});
  return {};
}

Item expected_of(const Op& op) {
  if (!op.syntax().name.ends_with("_const")) return op.uniform(2)[1];
  const auto& all = op.syntax().attributes;
  const auto bare = std::ranges::find_if(
      all, [](const Attribute& x) { return x.kind == Attribute::Kind::Dense && x.name.empty(); });
  if (op.syntax().operand_types.empty()) fail("it declares no type");
  return with_shape(op.constant_of(bare == all.end() ? op.attribute("value") : *bare,
                                   op.syntax().operand_types[0]),
                    op.input(0).shape());
}

Items expect(const Op& op, std::string_view what, const Agreement& agree) {
  const Item holds = each(op.input(0), expected_of(op), [&](Value a, Value b) {
    return map({a, b}, [&](const Exprs& e) { return agree(e[0], e[1]); });
  });
  return require_all(op, holds.imag ? holds.real & holds.imag : holds.real, what);
}

Expr are_same(Expr a, Expr b) { return equal(a, b) | (is_nan(a) & is_nan(b)); }

bool is_custom_call(const Op& op) { return op.syntax().name == "stablehlo.custom_call"; }

Items expect_equal_op(Op& op) { return expect(op, "the values differ", are_same); }

Items expect_within(const Op& op, double tolerance) {
  return expect(op, fmt::format("the values differ by more than {}", tolerance),
                [&](Expr a, Expr b) {
                  return are_same(a, b) |
                         less_equal(abs(cast(a, DType::F64) - cast(b, DType::F64)), tolerance);
                });
}

Items expect_almost_equal_op(Op& op) {
  const Attribute* given = op.find("tolerance");
  return expect_within(op, given                ? parse_scalar(given->text, DType::F64).to_double()
                           : is_custom_call(op) ? 1e-3
                                                : 1e-4);
}

/// An older check, which also gives a result.
Item equal_op(Op& op) {
  is_float(op.input(0).real.dtype()) ? expect_within(op, 1e-4) : expect_equal_op(op);
  return constant(op.graph(), Scalar(DType::Bool, true));
}

Expr steps_between(Expr a, Expr b) {
  if (!is_float(a.dtype())) fail("its operands must be floats");
  const auto steps = [](Expr x) {
    return cast(bitcast(abs(x), unsigned_type(x.dtype())), DType::U64);
  };
  const auto is_finite = [](Expr x) { return less(abs(cast(x, DType::F64)), HUGE_VAL); };
  const Expr apart =
      where(equal(less(a, 0), less(b, 0)),
            maximum(steps(a), steps(b)) - minimum(steps(a), steps(b)), steps(a) + steps(b));
  return where(are_same(a, b), 0, where(is_finite(a) & is_finite(b), apart, UINT64_MAX));
}

Items expect_close_op(Op& op) {
  const int64_t least = op.integer("min_ulp_difference", 0);
  const int64_t most = op.integer("max_ulp_difference", is_custom_call(op) ? 3 : 1);
  return expect(
      op,
      fmt::format("the values are not from {} to {} units in the last place apart", least, most),
      [&](Expr a, Expr b) {
        return greater_equal(steps_between(a, b), least) & less_equal(steps_between(a, b), most);
      });
}

template <bool kExpected>
Items expect_truth_op(Op& op) {
  return require_all(op, equal(cast(op.real(0), DType::Bool), kExpected),
                     kExpected ? "the value is 0" : "the value is not 0");
}

Items shape_assertion_op(Op& op) {
  if (op.scalar(0).dtype() != DType::Bool) fail("its condition must be an i1");
  require_true(op.real(0), printable(op.attribute("error_message").text));
  return {};
}

}  // namespace

Family check_operators() {
  return {
      {"@check.eq", equal_op},
      {"@check.expect_almost_eq", expect_almost_equal_op},
      {"@check.expect_close", expect_close_op},
      {"@check.expect_eq", expect_equal_op},
      {"@shape_assertion", shape_assertion_op},
      {"check.expect_almost_eq", expect_almost_equal_op},
      {"check.expect_almost_eq_const", expect_almost_equal_op},
      {"check.expect_close", expect_close_op},
      {"check.expect_eq", expect_equal_op},
      {"check.expect_eq_const", expect_equal_op},
      {"check.expect_false", expect_truth_op<false>},
      {"check.expect_true", expect_truth_op<true>},
  };
}

}  // namespace ingot::mlir
