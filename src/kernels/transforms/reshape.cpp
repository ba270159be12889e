#include "kernels/transforms/reshape.hpp"

#include <ranges>

#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/nests/updates.hpp"
#include "kernels/transforms/indices.hpp"
#include "kernels/transforms/refusal.hpp"

namespace ingot::kernels {
namespace {

void inline_assignment(const Statement& assignment, Expression& x) {
  if (x.kind == Expression::Kind::Variable && x.number == assignment.number) {
    x = assignment.expressions[0];
    return;
  }
  for (Expression& operand : x.operands) inline_assignment(assignment, operand);
}

void check_variables(const Definition& kernel, const Enclosing& band) {
  for (const Statement* loop : band) {
    for (const int number : carried_by(*loop)) {
      const bool is_total = any_statement(loop->body, [&](const Statement& x) {
        return x.kind == Statement::Kind::Assign && x.number == number && Update::of(x);
      });
      const std::string name = quote(kernel.variables[number].name);
      throw RefusedRequest(
          *loop, is_total ? fmt::format("the order of the terms that go into {} would change", name)
                          : fmt::format("an iteration leaves the variable {} to the next", name));
    }
  }
}

/// Two iterations swap if the first loop in which they differ said one thing, and now says another.
void check_elements(const Dependences& dependences, const Enclosing& band, const Enclosing& order) {
  for (size_t was_first = 0; was_first < band.size(); ++was_first) {
    for (size_t is_first = was_first + 1; is_first < band.size(); ++is_first) {
      const Enclosing outside(order.begin(), std::ranges::find(order, band[is_first]));
      if (contains(outside, band[was_first])) continue;
      const auto directions = transformed(sequence(0, band.size()), [&](size_t i) {
        if (i == was_first) return Direction::Earlier;
        if (i == is_first) return Direction::Later;
        return i < was_first || contains(outside, band[i]) ? Direction::Same : Direction::Any;
      });
      if (const std::optional<std::string> conflict = dependences.conflict(band, directions))
        throw RefusedRequest(*band[was_first], *conflict);
    }
  }
}

/// The assignments between the loops, which go into the innermost.
Statements assignments_between(const Definition& kernel, const Enclosing& band) {
  Statements found;
  for (const Statement* loop : part(band, 0, band.size() - 1))
    found = joined(found, part(loop->body, 0, loop->body.size() - 1));
  for_each_statement(band.back()->body, [&](const Statement& store) {
    if (store.kind == Statement::Kind::Store && is_read_in(found, store.number))
      throw RefusedRequest(*band[0], fmt::format("{} is read between the loops, and written inside",
                                                 quote(kernel.buffers[store.number].name)));
  });
  return found;
}

/// In terms of the band's counters, and of what is set before it.
Expression count_in(const Enclosing& band, const Statement* loop) {
  Expression count = loop->expressions[0];
  for (const Statement* outer :
       std::views::reverse(std::span(band.begin(), std::ranges::find(band, loop)))) {
    for (const Statement& x : std::views::reverse(outer->body) | std::views::drop(1))
      inline_assignment(x, count);
  }
  return count;
}

}  // namespace

void split_loop(Definition& kernel, Statement& loop, int64_t size, const std::string& outer_name) {
  using enum Expression::Kind;
  const Expression tile = add_variable(kernel, DType::I64),
                   within = add_variable(kernel, DType::I64);
  const Expression one = index_literal(1), whole = index_literal(size);
  const Expression start = of_indices(ScalarOp::Mul, tile, whole);
  // A count that comes from data may be so far below 0 that it would wrap.
  const Expression count = loop.expressions[0].kind == Variable
                               ? of_indices(Larger, loop.expressions[0], index_literal(0))
                               : loop.expressions[0];

  Statement inner = loop;
  inner.kind = Statement::Kind::For;
  inner.number = within.number;
  inner.expressions = {of_indices(Smaller, whole, of_indices(ScalarOp::Sub, count, start))};
  inner.body.insert(
      inner.body.begin(),
      {Statement::Kind::Assign, loop.number, {of_indices(ScalarOp::Add, start, within)}});
  loop.number = tile.number;
  loop.expressions = {of_indices(
      ScalarOp::Add, of_indices(FloorDivide, of_indices(ScalarOp::Sub, count, one), whole), one)};
  loop.body = {std::move(inner)};
  loop.handling.name = outer_name;
  loop.handling.is_vectorized = false;
  loop.handling.copies = 0;
}

Enclosing band_from(const Statement& loop, const std::function<bool(const Statement&)>& is_wanted) {
  Enclosing band{&loop};
  while (any_statement(band.back()->body, is_wanted)) {
    const Statements& body = band.back()->body;
    if (body.back().kind < Statement::Kind::For ||
        std::any_of(
            body.begin(), body.end() - 1,
            [](const Statement& x) { return x.kind != Statement::Kind::Assign; }))
      throw RefusedRequest(*band.back(),
                           fmt::format("the loop over {} holds more than the next loop and the "
                                       "assignments to variables before that",
                                       quote(band.back()->handling.name)));
    band.push_back(&body.back());
  }
  return band;
}

void permute_loops(const Definition& kernel, const Dependences& dependences, Statement& loop,
                   const Enclosing& band, const Enclosing& order) {
  if (order == band) return;
  check_variables(kernel, band);
  Statements body = joined(assignments_between(kernel, band), band.back()->body);
  for (size_t i = order.size(); i-- > 0;) {
    Statement moved = *order[i];
    const Expression count = count_in(band, order[i]);
    const auto is_set_later = [&](const Expression& x) {
      return x.kind == Expression::Kind::Variable &&
             contains(transformed(part(order, i), std::mem_fn(&Statement::number)), x.number);
    };
    if (any_expression(count, is_set_later) || may_fail(count))
      throw RefusedRequest(moved, fmt::format("the count of the loop over {} is known only inside "
                                              "the loops that are around it now",
                                              quote(moved.handling.name)));
    moved.expressions = {count};
    moved.body = std::move(body);
    moved.handling.runs_as_loop = true;
    // What `ingot.parallel` promises holds only while the same loops are around it.
    moved.handling.needs_proof |= !std::ranges::all_of(
        band.begin(), std::ranges::find(band, order[i]),
        [&](const Statement* outer) { return contains(part(order, 0, i), outer); });
    body = {std::move(moved)};
  }
  check_elements(dependences, band, order);
  loop = std::move(body[0]);
}

}  // namespace ingot::kernels
