#include "kernels/dataflow.hpp"

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::kernels {
namespace {

void add_reads(const Expression& x, std::multiset<int>& reads) {
  if (x.kind == Expression::Kind::Variable) reads.insert(x.number);
  for (const Expression& operand : x.operands) add_reads(operand, reads);
}

std::multiset<int> own_reads(const Statement& statement) {
  std::multiset<int> reads;
  for (const Expression& x : statement.expressions) add_reads(x, reads);
  return reads;
}

VariableSet with(VariableSet set, const auto& more) {
  set.insert(more.begin(), more.end());
  return set;
}

/// Returns what is live before the block. To be `exact` inside loops takes a second pass over each.
VariableSet propagate(Statements& block, VariableSet live, bool exact) {
  for (auto statement = block.rbegin(); statement != block.rend(); ++statement) {
    statement->live_after = live;
    if (statement->kind == Statement::Kind::Assign) live.erase(statement->number);
    if (statement->kind == Statement::Kind::If)
      live = with(propagate(statement->body, live, exact),
                  propagate(statement->otherwise, live, exact));
    if (statement->kind == Statement::Kind::While) live = with(live, own_reads(*statement));
    if (statement->is_loop()) {
      VariableSet exposed = propagate(statement->body, {}, false);
      if (statement->kind != Statement::Kind::While) exposed.erase(statement->number);
      live = with(live, exposed);
      if (exact) propagate(statement->body, live, true);
    }
    statement->live_before = live = with(live, own_reads(*statement));
  }
  return live;
}

}  // namespace

void for_each_statement(std::span<const Statement> block,
                        const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    for_each_statement(statement.body, visit);
    for_each_statement(statement.otherwise, visit);
  }
}

bool any_statement(std::span<const Statement> block,
                   const std::function<bool(const Statement&)>& holds) {
  bool found = false;
  for_each_statement(block, [&](const Statement& x) { found |= holds(x); });
  return found;
}

bool any_expression(const Expression& x, const std::function<bool(const Expression&)>& holds) {
  return holds(x) || std::ranges::any_of(
                         x.operands, [&](const Expression& y) { return any_expression(y, holds); });
}

bool is_read_in(std::span<const Statement> block, int buffer) {
  const auto is_load = [&](const Expression& x) {
    return x.kind == Expression::Kind::Load && x.number == buffer;
  };
  return any_statement(block, [&](const Statement& x) {
    return std::ranges::any_of(x.expressions,
                               [&](const Expression& y) { return any_expression(y, is_load); });
  });
}

VariableSet assigned_in(std::span<const Statement> block) {
  VariableSet assigned;
  for_each_statement(block, [&](const Statement& x) {
    if (x.kind == Statement::Kind::Assign || x.kind >= Statement::Kind::For)
      assigned.insert(x.number);
  });
  return assigned;
}

VariableSet carried_by(const Statement& loop) {
  VariableSet carried = assigned_in(loop.body);
  std::erase_if(carried,
                [&](int variable) { return !loop.body.back().live_after.contains(variable); });
  return carried;
}

const Statement* reduction_of(int variable, const Statement& loop) {
  const Statement* update = nullptr;
  size_t uses = 0;
  bool is_nested = false;
  for_each_statement(loop.body, [&](const Statement& x) {
    const bool assigns = x.kind == Statement::Kind::Assign && x.number == variable;
    if (assigns) update = &x;
    uses += own_reads(x).count(variable) + assigns;
    is_nested |= x.is_loop() && assigned_in(x.body).contains(variable);
  });
  if (uses != 2 || is_nested || !update) return nullptr;
  const Expression& value = update->expressions[0];
  const auto is_itself = [&](const Expression& x) {
    return x.kind == Expression::Kind::Variable && x.number == variable;
  };
  const bool is_binary = value.kind == Expression::Kind::Larger ||
                         value.kind == Expression::Kind::Smaller ||
                         (value.kind == Expression::Kind::Apply && value.operands.size() == 2);
  return is_binary && std::ranges::any_of(value.operands, is_itself) ? update : nullptr;
}

void find_live_variables(Definition& kernel) {
  propagate(kernel.body, {}, true);
  for_each_statement(kernel.body, [&](const Statement& x) {
    for (const int variable : x.kind == Statement::Kind::Parallel ? carried_by(x) : VariableSet{}) {
      fail(
          "{}: the iterations of a parallel loop can't share the variable {}; give each its own "
          "element of a buffer",
          x.message, quote(kernel.variables[variable].name));
    }
  });
}

}  // namespace ingot::kernels
