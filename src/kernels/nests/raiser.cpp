#include "kernels/nests/raiser.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"

namespace ingot::kernels {

Raiser::Raiser(Graph& graph, Surroundings surroundings)
    : graph_(graph), surroundings_(std::move(surroundings)) {}

void Raiser::run(std::span<const Statement> block) {
  for (const Statement& statement : block) run(statement);
}

void Raiser::run(const Statement& statement) {
  switch (statement.kind) {
    using enum Statement::Kind;
    case Assign: return assign(statement);
    case Store: return store(statement);
    case If: return run_if(statement);
    case For:
    case Parallel: return run_loop(statement);
    case Clear: {
      const auto& [dtype, shape] = surroundings_.types[statement.number];
      depths_[statement.number] = extents_.size();
      buffers_[statement.number] = full(graph_, joined(extents_, shape), {dtype, 0});
      return;
    }
    case Assert:
      for (const Sym& fact : compute(statement.expressions[0]).if_true) require(fact);
      return;
    case While: throw Refusal();
  }
}

Value Raiser::terms_of(const Update& update, const Update::Term& term, size_t first_guard) {
  Element x = compute(*term.value);
  const Element nothing = literal(identity_of(update.op, x.value.dtype()));
  if (update.skips_nan) x = chosen({equal(x.value, x.value)}, x, nothing);
  for (const Element& guard : part(guards_, first_guard)) x = chosen(guard, x, nothing);
  // As a factor, the sign can be taken out of a sum of products.
  if (term.is_subtracted) return is_float(x.value.dtype()) ? x.value * -1 : -x.value;
  return x.value;
}

void Raiser::assign(const Statement& statement) {
  if (!accumulators_.contains(statement.number)) {
    const Element value = compute(statement.expressions[0]);
    variables_.insert_or_assign(statement.number, value);
    return;
  }
  auto& [total, depth, guards, op] = accumulators_.at(statement.number);
  const std::optional<Update> update = Update::of(statement);
  if (!update || op.value_or(update->op) != update->op) throw Refusal();
  op = update->op;
  const Axes loops = sequence(depth, extents_.size());
  for (const Update::Term& term : update->terms) {
    const Value all = squeeze(nest().reduce(terms_of(*update, term, guards), *op, loops), loops);
    total = is_identity(total.value, *op)
                ? Element{all}
                : Element{at_deepest(*op, all.dtype(), {total, Element{all}})};
  }
  has_reduced_ = true;
}

void Raiser::store(const Statement& statement) {
  const int buffer = statement.number;
  const std::span expressions(statement.expressions);
  const Index index = index_of(buffer, expressions.first(expressions.size() - 1));
  for (const Sym& margin : margins(buffer, index)) require(margin);
  const auto write = [&](Value elements, std::optional<ScalarOp> op) {
    const Value written =
        nest().write(contents(buffer), index, with_trailing_axes(elements, extents_.size()), op);
    buffers_[buffer] = written;
    accesses_.push_back({buffer, index, true, op});
  };
  const bool repeats = product(picked(extents_, nest().loops_outside(index))) != 1;
  if (const std::optional<Update> update = repeats ? Update::of(statement) : std::nullopt) {
    for (const Update::Term& term : update->terms) write(terms_of(*update, term, 0), update->op);
    has_reduced_ = true;
    return;
  }
  Element value = compute(expressions.back());
  for (const Element& guard : guards_)
    value = chosen(guard, value, {nest().read(contents(buffer), index)});
  write(value.value, std::nullopt);
}

void Raiser::run_if(const Statement& statement) {
  const Element condition = compute(statement.expressions[0]);
  const std::map<int, Element> before = variables_;
  const auto arm = [&](const Statements& block, const Element& guard) {
    guards_.push_back(guard);
    run(block);
    guards_.pop_back();
    std::map<int, Element> results;
    for (const int number : assigned_in({&statement, 1})) {
      if (statement.live_after.contains(number) && !accumulators_.contains(number))
        results.emplace(number, variable(number));
    }
    variables_ = before;
    return results;
  };
  const std::map<int, Element> first = arm(statement.body, condition);
  for (const auto& [number, second] : arm(statement.otherwise, negated(condition)))
    variables_.insert_or_assign(number, chosen(condition, first.at(number), second));
}

void Raiser::run_loop(const Statement& loop) {
  const Sym count = exact(loop.expressions[0]);
  if (product(picked(extents_, nest().loops_outside({count}))) != product(extents_) || count == 0)
    throw Refusal();
  require(count);
  require(kMaxDim - count);
  const OriginRef origin = graph_.origin();
  if (!origin) graph_.set_origin(std::make_shared<Origin>(Origin{loop.message, "loop"}));
  VariableSet carried = carried_by(loop);
  std::erase_if(carried, [&](int number) { return accumulators_.contains(number); });
  for (const int number : carried)
    accumulators_.emplace(number, Accumulator{variable(number), extents_.size(), guards_.size()});

  const std::map<int, Element> before = variables_;
  const size_t earlier = accesses_.size();
  extents_.push_back(count);
  variables_.insert_or_assign(loop.number, exactly(nest().counters().back()));
  run(loop.body);
  if (count != 1 && !are_independent(std::span(accesses_).subspan(earlier))) throw Refusal();
  extents_.pop_back();
  variables_ = before;
  for (const int number : carried)
    variables_.insert_or_assign(number, accumulators_.extract(number).mapped().total);
  graph_.set_origin(origin);
}

/// Of the iterations of the innermost loop. Each buffer that they write is only accumulated in, or
/// each has a slice of its own.
bool Raiser::are_independent(std::span<const Access> accesses) const {
  const Index counters = nest().counters();
  const auto is_fixed_inside = [&](const Sym& position) {
    return std::ranges::all_of(ingot::variables(position), [&](const Sym& x) {
      return !x.atom()->has_index || contains(counters, x);
    });
  };
  return std::ranges::all_of(accesses, [&](const Access& store) {
    const auto all_others = [&](const auto& holds) {
      return std::ranges::all_of(accesses, [&](const Access& other) {
        return other.buffer != store.buffer || holds(other);
      });
    };
    const auto separates = [&](int axis) {
      const Sym& position = store.index[axis];
      return is_fixed_inside(position) &&
             slope(position, counters.back()).value_or(0).constant().value_or(0) != 0 &&
             all_others([&](const Access& other) { return other.index[axis] == position; });
    };
    return !store.is_store ||
           (store.op && all_others([&](const Access& other) { return other.op == store.op; })) ||
           std::ranges::any_of(sequence(0, store.index.size()), separates);
  });
}

}  // namespace ingot::kernels
