// Structured loops and branches, and assertions.
#include "import/mlir/anchor.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace scf {
namespace {

Value condition_of(const Op& op) {
  const Value x = op.real(0);
  if (x.dtype() != DType::Bool || (x.rank() != 0 && x.rank() != op.scope().points().extents.size()))
    fail("its condition must be an i1");
  return x;
}

/// An else that is left out has no operations.
Items run_arm(Scope&& scope, const Region& region) {
  return region.operations.empty() ? Items() : std::move(scope).run(region, {});
}

void check_alike(const Items& a, const Items& b) {
  const auto types = [](const Items& x) {
    return transformed(x, [](const Item& y) {
      if (!y.real) fail("it takes only tensors and scalars");
      return y.dtype();
    });
  };
  if (types(a) != types(b))
    fail("a region gives ({}) in place of ({})", fmt::join(b, ", "), fmt::join(a, ", "));
}

/// Each point of a loop nest takes its own arm, so both are computed.
Items masked_if(const Op& op) {
  const auto arm = [&](int position, Value taken) {
    Points points = op.scope().points();
    points.mask = points.mask ? points.mask & taken : taken;
    return run_arm(Scope(op.scope(), points), op.region(position));
  };
  const Items a = arm(0, op.real(0));
  const Items b = arm(1, ~op.real(0));
  check_alike(a, b);
  return transformed(sequence(0, a.size()), [&](int i) { return choose(op.real(0), a[i], b[i]); });
}

using Arm = std::function<Items(Scope&&)>;

Items either(const Anchor& anchor, Scope& scope, Value condition, const Arm& then,
             const Arm& otherwise) {
  const auto known = scope.graph().statics().integers(condition);
  if (known && known->front().is_constant())
    return (known->front() != 0 ? then : otherwise)(Scope(scope, nullptr));
  Body first(scope.graph());
  Body second(scope.graph());
  const Items a = then(Scope(scope, &first));
  const Items b = otherwise(Scope(scope, &second));
  check_alike(a, b);
  return with_leaves(
      a, anchor.dropped_from(branch(condition, first, anchor.added_to(leaves_of(a), first.graph()),
                                    second, anchor.added_to(leaves_of(b), second.graph()))));
}

Arm arm_of(const Region& region) {
  return [&](Scope&& scope) { return run_arm(std::move(scope), region); };
}

Items if_op(Op& op) {
  const Value condition = condition_of(op);
  return op.scope().points().extents.empty()
             ? either(Anchor(op), op.scope(), condition, arm_of(op.region(0)), arm_of(op.region(1)))
             : masked_if(op);
}

/// The default region is the first.
Items choose_case(const Op& op, Scope& scope, const std::vector<int64_t>& cases) {
  if (cases.empty()) return run_arm(Scope(scope, nullptr), op.region(0));
  return either(Anchor(op), scope, equal(scope.find(op.syntax().operands[0]).real, cases.back()),
                arm_of(op.region(cases.size())), [&](Scope&& rest) {
                  return choose_case(op, rest, part(cases, 0, cases.size() - 1));
                });
}

Items switch_op(Op& op) {
  constexpr size_t kMostCases = 256;
  const std::vector<int64_t> cases = op.integers("cases");
  if (op.scalar(0).dtype() != DType::I64 || cases.size() > kMostCases)
    fail("it takes an index, and at most {} cases", kMostCases);
  return choose_case(op, op.scope(), cases);
}

Items for_op(Op& op) {
  const Shape range = transformed(sequence(0, 3), [&](int i) { return op.integers_of(i, 1)[0]; });
  op.graph().require_le(1, range[2], "a loop's step must be positive");
  const Anchor anchor(op);
  const Items initial = part(op.operands(), 3);
  const Sym count = ceil_div(max(range[1] - range[0], 0), max(range[2], 1));
  const auto step = [&](Body& body, const Sym& iteration, const Values& now) {
    const Item counter =
        cast(dim_value(body.graph(), range[0] + iteration * range[2]), op.input(0).dtype());
    const Items next = Scope(op.scope(), &body)
                           .run(op.region(0), joined(Items{counter}, with_leaves(initial, now)));
    check_alike(initial, next);
    return anchor.added_to(leaves_of(next), body.graph());
  };
  return with_leaves(
      initial, anchor.dropped_from(repeat(op.graph(), count,
                                          anchor.added_to(leaves_of(initial), op.graph()), step)));
}

/// The loop carries what the first region gives: the condition, and the second's arguments.
Items while_op(Op& op) {
  const Anchor anchor(op);
  const Items first = Scope(op.scope(), nullptr).run(op.region(0), op.operands());
  if (first.empty() || !first[0].real || first[0].dtype() != DType::Bool || first[0].rank() != 0)
    fail("its condition must be an i1");
  const auto step = [&](Body& body, const Sym&, const Values& now) {
    const Items yielded =
        Scope(op.scope(), &body).run(op.region(1), part(with_leaves(first, now), 1));
    const Items next = Scope(op.scope(), &body).run(op.region(0), yielded);
    check_alike(first, next);
    return anchor.added_to(leaves_of(next), body.graph());
  };
  const Values last = repeat_while(anchor.added_to(leaves_of(first), op.graph()), step);
  return part(with_leaves(first, anchor.dropped_from(last)), 1);
}

Items assert_op(Op& op) {
  const Points& points = op.scope().points();
  Value holds = points.mask ? condition_of(op) | ~points.mask : condition_of(op);
  if (!points.extents.empty()) {
    holds = reduce(holds, ScalarOp::And, sequence(0, holds.rank())) |
            equal(dim_value(op.graph(), product(points.extents)), 0);
  }
  const std::string why = printable(op.attribute("msg").text);
  // One that never holds may be in an arm that is never taken, so it can't fail the compile.
  if (op.graph().statics().integers(holds) == std::vector<Sym>{0}) {
    op.graph().add(prim::BindDim{op.graph().fresh_dim(), why}, {dim_value(op.graph(), -1)});
  } else {
    require_true(holds, why);
  }
  return {};
}

}  // namespace
}  // namespace scf

Family scf_operators() {
  return {
      {"cf.assert", scf::assert_op},
      {"scf.execute_region",
       [](Op& op) { return Scope(op.scope(), nullptr).run(op.region(0), {}); }},
      {"scf.for", scf::for_op},
      {"scf.if", scf::if_op},
      {"scf.index_switch", scf::switch_op},
      {"scf.while", scf::while_op},
  };
}

}  // namespace ingot::mlir
