#include "kernels/transforms/dependences.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/exact.hpp"
#include "kernels/nests/updates.hpp"

namespace ingot::kernels {

Dependences::Dependences(const Definition& kernel) : kernel_(kernel) {
  for (const Statement& statement : kernel.body) visit(statement);
}

Sym Dependences::add_symbol(const Sym& extent, bool is_counter) {
  symbols_.push_back(
      {Sym::index(fmt::format("?{}", symbols_.size()), extent), enclosing_, is_counter});
  return symbols_.back().variable;
}

/// It is only added and multiplied, so no proof rests on its range.
Sym Dependences::unknown_integer() { return add_symbol(2 * kMaxElements, false) - kMaxElements; }

void Dependences::forget(std::span<const Statement> block) {
  for (const int number : assigned_in(block)) {
    if (kernel_.variables[number].dtype == DType::I64) values_[number] = unknown_integer();
  }
}

bool Dependences::depends_on_data(const Sym& x) const {
  return std::ranges::any_of(
      symbols_, [&](const Symbol& y) { return !y.is_counter && depends_on(x, y.variable); });
}

bool Dependences::varies_in(const Sym& x, const Statement& loop) const {
  return std::ranges::any_of(symbols_, [&](const Symbol& y) {
    return contains(y.enclosing, &loop) && depends_on(x, y.variable);
  });
}

std::optional<Sym> Dependences::compute(const Expression& x) {
  const auto in = transformed(x.operands, [&](const Expression& y) { return compute(y); });
  if (x.kind == Expression::Kind::Load) uses_.push_back({x.number, in, nullptr, enclosing_});
  return computed_[&x] = combine(x, in);
}

std::optional<Sym> Dependences::combine(const Expression& x,
                                        const std::vector<std::optional<Sym>>& in) const {
  using enum Expression::Kind;
  if (x.dtype != DType::I64) return std::nullopt;
  if (x.kind == Literal) return x.literal.to_int();
  if (x.kind == Size) return kernel_.dims[x.number];
  if (x.kind == Variable && values_.contains(x.number)) return values_.at(x.number);
  if (x.kind == Apply) return exact_result(x.op, in);
  const auto is_plain = [&](const auto& y) { return is_modest(y, 62) && !depends_on_data(*y); };
  if (in.size() != 2 || !std::ranges::all_of(in, is_plain)) return std::nullopt;
  if (x.kind == Larger) return max(*in[0], *in[1]);
  if (x.kind == Smaller) return min(*in[0], *in[1]);
  if ((x.kind != FloorDivide && x.kind != Modulo) || !is_modest(in[1], 32) ||
      !provably_le(1, *in[1]))
    return std::nullopt;
  return x.kind == FloorDivide ? *in[0] / *in[1] : *in[0] % *in[1];
}

void Dependences::visit(const Statement& statement) {
  if (statement.is_loop()) return visit_loop(statement);
  const auto in =
      transformed(statement.expressions, [&](const Expression& x) { return compute(x); });
  if (statement.kind == Statement::Kind::Store)
    uses_.push_back({statement.number, part(in, 0, in.size() - 1), &statement, enclosing_});
  if (statement.kind == Statement::Kind::Assign && statement.expressions[0].dtype == DType::I64)
    values_[statement.number] = in[0] ? *in[0] : unknown_integer();
  if (statement.kind != Statement::Kind::If) return;
  enclosing_.push_back(&statement);
  for (const Statements* arm : {&statement.body, &statement.otherwise}) {
    const std::map<int, Sym> before = values_;
    for (const Statement& x : *arm) visit(x);
    values_ = before;
  }
  enclosing_.pop_back();
  forget({&statement, 1});
}

void Dependences::visit_loop(const Statement& loop) {
  const bool is_counted = loop.kind != Statement::Kind::While;
  const Expression& head = loop.expressions[0];
  Loop found{enclosing_, 0, is_counted ? compute(head) : std::nullopt, kMaxElements << 12};
  if (!is_modest(found.count, 62) || depends_on_data(*found.count)) found.count.reset();
  if (found.count) {
    const bool has_counter = std::ranges::any_of(variables(*found.count),
                                                 [](const Sym& x) { return x.atom()->has_index; });
    found.most = has_counter ? range(*found.count).high : *found.count;
  } else if (head.kind == Expression::Kind::Smaller &&
             head.operands[0].kind == Expression::Kind::Literal) {
    found.most = head.operands[0].literal.to_int();
  }
  enclosing_.push_back(&loop);
  forget(loop.body);
  // An index with a single value would be no variable.
  found.counter = add_symbol(range(found.most).high > 1 ? found.most : 2, true);
  if (is_counted) {
    values_[loop.number] = found.counter;
  } else {
    compute(head);
  }
  loops_.emplace(&loop, found);
  for (const Statement& x : loop.body) visit(x);
  enclosing_.pop_back();
  forget({&loop, 1});
}

/// It bounds the difference of the two positions, and sees whether that leaves out 0.
bool Dependences::stay_apart(const Use& a, const Use& b, int axis, const Enclosing& band,
                             std::span<const Direction> directions) const {
  if (!a.index[axis] || !b.index[axis]) return false;
  Sym low, high;
  const auto add = [&](const Sym& step, const Sym& least, const Sym& most) {
    const bool grows = provably_le(0, step);
    low += step * (grows ? least : most);
    high += step * (grows ? most : least);
    return grows || provably_le(step, 0);
  };
  const auto take_step = [&](Sym& position, const Statement& loop) -> std::optional<Sym> {
    std::optional<Sym> step = slope(position, of(loop).counter);
    if (!step || varies_in(*step, *band[0])) return std::nullopt;
    position = position - *step * of(loop).counter;
    return step;
  };

  Sym first = *a.index[axis], second = *b.index[axis];
  for (size_t i = 0; i < band.size(); ++i) {
    const std::optional<Sym> step = take_step(first, *band[i]);
    if (!step || step != take_step(second, *band[i])) return false;
    const Sym last = of(*band[i]).most - 1;
    if (directions[i] != Direction::Same &&
        !add(*step, directions[i] == Direction::Later ? 1 : -last,
             directions[i] == Direction::Earlier ? -1 : last))
      return false;
  }
  const auto add_inner_loops = [&](const Use& use, Sym& position, int sign) {
    const auto inner = part(use.enclosing, of(*band.back()).enclosing.size() + 1);
    const bool are_bounded = std::ranges::all_of(inner, [&](const Statement* x) {
      if (!x->is_loop()) return true;
      const std::optional<Sym> step = take_step(position, *x);
      return step && add(*step * sign, 0, of(*x).most - 1);
    });
    return are_bounded && !varies_in(position, *band[0]);
  };
  return add_inner_loops(a, first, 1) && add_inner_loops(b, second, -1) &&
         (provably_lt(0, first - second + low) || provably_lt(first - second + high, 0));
}

std::optional<std::string> Dependences::conflict(const Enclosing& band,
                                                 std::span<const Direction> directions) const {
  const auto may_meet = [&](const Use& a, const Use& b) {
    return std::ranges::none_of(sequence(0, a.index.size()), [&](int axis) {
      try {
        return stay_apart(a, b, axis, band, directions);
      } catch (const UserError&) {
        return false;  // The bounds overflowed.
      }
    });
  };
  for (const Use& store : uses_) {
    const auto makes_it = [&](const Statement& x) {
      return x.kind == Statement::Kind::Clear && x.number == store.buffer;
    };
    if (!store.store || !contains(store.enclosing, band.back()) ||
        any_statement(band.back()->body, makes_it))
      continue;
    const std::string name = quote(kernel_.buffers[store.buffer].name);
    if (may_meet(store, store))
      return Update::of(*store.store)
                 ? fmt::format("the order of the terms that go into an element of {} would change",
                               name)
                 : fmt::format("two iterations may store to one element of {}", name);
    for (const Use& other : uses_) {
      if (other.buffer == store.buffer && contains(other.enclosing, band.back()) &&
          (may_meet(store, other) || may_meet(other, store)))
        return fmt::format("an iteration may use an element of {} that another writes", name);
    }
  }
  return std::nullopt;
}

}  // namespace ingot::kernels
