// Calls, branches and tuples, and what has no effect on one device.
#include "import/mlir/anchor.hpp"
#include "import/mlir/loop.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

Items call_op(Op& op) {
  Context& context = op.scope().context();
  return Scope(context, op.graph()).call(context.function(op.syntax().callee()), op.operands());
}

/// Runs the region `first` if its condition holds, and else chooses among the rest. The last has
/// none.
Items choose_region(const Op& op, Scope& scope, int first, const Values& conditions) {
  if (conditions.empty()) return Scope(scope, nullptr).run(op.region(first), {});
  Body then_arm(scope.graph());
  Body else_arm(scope.graph());
  Scope rest(scope, &else_arm);
  const Items then_results = Scope(scope, &then_arm).run(op.region(first), {});
  const Items else_results =
      choose_region(op, rest, first + 1, else_arm.capture(part(conditions, 1)));
  return with_leaves(then_results, branch(conditions[0], then_arm, leaves_of(then_results),
                                          else_arm, leaves_of(else_results)));
}

Items if_op(Op& op) {
  if (op.scalar(0).dtype() != DType::Bool) fail("its condition must be an i1");
  return choose_region(op, op.scope(), 0, {op.real(0)});
}

/// An index out of range picks the last.
Items case_op(Op& op) {
  constexpr int kMostBranches = 256;
  const int count = op.syntax().regions.size();
  if (op.scalar(0).dtype() != DType::I32 || count < 1 || count > kMostBranches)
    fail("it takes an index of i32, and from 1 to {} branches", kMostBranches);
  return choose_region(op, op.scope(), 0, transformed(sequence(0, count - 1), [&](int i) {
                         return equal(op.real(0), i);
                       }));
}

/// The operands after the condition are the arguments of both regions.
Items cond_if_op(Op& op) {
  if (op.real(0).dtype() != DType::Bool || product(op.real(0).shape()) != 1)
    fail("its condition must be one i1");
  std::array arms{Body(op.graph()), Body(op.graph())};
  const auto results = transformed(sequence(0, 2), [&](int i) {
    const Items given = part(op.operands(), 1);
    return Scope(op.scope(), &arms[i])
        .run(op.region(i), with_leaves(given, arms[i].capture(leaves_of(given))));
  });
  const Anchor anchor(op);
  const auto leaves = [&](int i) {
    return anchor.added_to(leaves_of(results[i]), arms[i].graph());
  };
  return with_leaves(results[0], anchor.dropped_from(branch(reshape(op.real(0), {}), arms[0],
                                                            leaves(0), arms[1], leaves(1))));
}

Item tuple_op(Op& op) {
  Item tuple;
  tuple.members = op.operands();
  return tuple;
}

Item tuple_element_op(Op& op) {
  const int64_t index = op.integer({"index", ""});
  if (op.count() != 1 || index < 0 || index >= op.operands()[0].members.size())
    fail("its operand has no element {}", index);
  return op.operands()[0].members[index];
}

Items identity_op(Op& op) { return op.operands(); }
Item token_op(Op& /*op*/) { return {}; }
}  // namespace

Family control_operators() {
  return {
      {"@Sharding", identity_op},
      {"@annotate_device_placement", identity_op},
      {"func.call", call_op},
      {"sdy.sharding_constraint", identity_op},
      {"stablehlo.after_all", token_op},
      {"stablehlo.case", case_op},
      {"stablehlo.composite", call_op},
      {"stablehlo.create_token", token_op},
      {"stablehlo.get_tuple_element", tuple_element_op},
      {"stablehlo.if", if_op},
      {"stablehlo.optimization_barrier", identity_op},
      {"stablehlo.tuple", tuple_op},
      {"stablehlo.while", loop_op},
      {"tosa.cond_if", cond_if_op},
      {"tosa.while_loop", loop_op},
      {"util.call", call_op},
      {"util.optimization_barrier", identity_op},
  };
}

}  // namespace ingot::mlir
