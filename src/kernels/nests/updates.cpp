#include "kernels/nests/updates.hpp"

#include <algorithm>
#include <span>

namespace ingot::kernels {
namespace {

using Kind = Expression::Kind;

bool is_same(const Expression& a, const Expression& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.number == b.number && a.op == b.op &&
         a.literal == b.literal && std::ranges::equal(a.operands, b.operands, is_same);
}

bool is_target(const Expression& x, const Statement& statement) {
  if (x.number != statement.number) return false;
  if (statement.kind == Statement::Kind::Assign) return x.kind == Kind::Variable;
  const std::span index(statement.expressions.begin(), statement.expressions.end() - 1);
  return x.kind == Kind::Load && std::ranges::equal(x.operands, index, is_same);
}

/// Whether `x` is the target plus and minus what this adds to `terms`.
bool split_sum(const Expression& x, const Statement& statement, std::vector<Update::Term>& terms) {
  if (is_target(x, statement)) return true;
  if (x.kind != Kind::Apply || (x.op != ScalarOp::Add && x.op != ScalarOp::Sub)) return false;
  for (const int side : {0, 1}) {
    if ((side == 1 && x.op == ScalarOp::Sub) || !split_sum(x.operands[side], statement, terms))
      continue;
    terms.push_back({&x.operands[1 - side], x.op == ScalarOp::Sub});
    return true;
  }
  return false;
}

}  // namespace

std::optional<Update> Update::of(const Statement& statement) {
  const Expression& x = statement.expressions.back();
  if (x.dtype == DType::Bool) return std::nullopt;
  if (Update sum{ScalarOp::Add}; split_sum(x, statement, sum.terms) && !sum.terms.empty())
    return sum;
  const bool is_pythons = x.kind == Kind::Larger || x.kind == Kind::Smaller;
  const ScalarOp op = !is_pythons ? x.op : x.kind == Kind::Larger ? ScalarOp::Max : ScalarOp::Min;
  if ((!is_pythons && x.kind != Kind::Apply) || (op != ScalarOp::Min && op != ScalarOp::Max))
    return std::nullopt;
  const bool skips_nan = is_pythons && is_float(x.dtype);
  if (is_target(x.operands[0], statement)) return Update{op, {{&x.operands[1]}}, skips_nan};
  // There a NaN would take the target's place until the next term comes.
  if (skips_nan || !is_target(x.operands[1], statement)) return std::nullopt;
  return Update{op, {{&x.operands[0]}}};
}

}  // namespace ingot::kernels
