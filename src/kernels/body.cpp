#include "kernels/body.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "loops/lower_scalar.hpp"
#include "schedule/nest.hpp"
#include "schedule/registers.hpp"

namespace ingot::kernels {
namespace {

using loops::Lanes;
using loops::Register;
using loops::Registers;

/// Several vectors in a step overlap their latencies.
constexpr int kVectorsInStep = 4;
constexpr int64_t kMostVectorsInStep = 16;
/// A shorter loop doesn't gain from aligning its stores, or from fetching ahead.
constexpr int64_t kLeastCountToAlign = 2048;
/// For the cost of a loop whose count isn't a size.
constexpr int64_t kUsualCount = 16;
constexpr int64_t kBytesInLine = 64;
/// The hardware falls behind where one loop runs along many rows.
constexpr int64_t kBytesFetchedAhead = 640;
constexpr int64_t kIterationsBetweenStops = 1 << 18;

bool has_counters(const Sym& x) {
  return std::ranges::any_of(variables(x), [](const Sym& v) { return v.atom()->has_index; });
}

/// A product of costs, which stops growing long before it could overflow.
Sym times(const Sym& a, const Sym& b) {
  constexpr int64_t kMost = int64_t{1} << 24;
  return min(a, kMost) * min(b, kMost);
}

/// Each is at least 0 where `counter` is less than `count`, which for a tile is a minimum.
Shape margins_below(const Sym& counter, const Sym& count) {
  const Atom* atom =
      count.with_constant_term(0).atom() ? count.terms()[0].factors[0].get() : nullptr;
  Shape margins{count - 1 - counter};
  if (!atom || atom->kind != Atom::Kind::Min) return margins;
  return joined(margins, margins_below(counter, atom->a + count.constant_term()),
                margins_below(counter, atom->b + count.constant_term()));
}

/// Whether each lane has a slice of its own in every buffer that any lane writes.
bool lanes_stay_apart(std::span<const Access> accesses, const Sym& lane,
                      const std::function<bool(const Sym&)>& is_fixed) {
  return std::ranges::all_of(accesses, [&](const Access& store) {
    const auto separates = [&](int axis) {
      const std::optional<Sym>& position = store.index[axis];
      return position && is_fixed(*position) &&
             slope(*position, lane).value_or(0).constant().value_or(0) != 0 &&
             std::ranges::all_of(accesses, [&](const Access& other) {
               return other.buffer != store.buffer || other.index[axis] == position;
             });
    };
    return !store.is_store || std::ranges::any_of(sequence(0, store.index.size()), separates);
  });
}

Sym offset_of(const Access& exact, const Shape& shape) {
  return linearize(transformed(exact.index, [](const auto& x) { return *x; }), shape);
}

/// 0 or 1 if the lanes' elements are the same or consecutive.
std::optional<int64_t> step_of(const Access& access, const Shape& shape, const Sym& lane) {
  if (contains(access.index, std::nullopt)) return std::nullopt;
  const std::optional<Sym> step = slope(offset_of(access, shape), lane);
  return step == 0 || step == 1 ? step->constant() : std::nullopt;
}

}  // namespace

BodyWriter::BodyWriter(loops::Builder& b, const Definition& kernel, Scope& scope,
                       const Core& target)
    : b_(b),
      kernel_(kernel),
      scope_(scope),
      target_(target),
      guard_(b.literal({DType::Bool, true})),
      variables_(transformed(
          kernel.variables,
          [&](const Variable& x) { return loops::Variable(loops::hold(b, {x.dtype, 0})); })),
      iterations_(b.evaluate(0)) {
  scope.read = [this](int number) {
    return (vectors_ && vectors_->own.contains(number) ? vectors_->own.at(number)
                                                       : variables_[number])
        .get();
  };
}

void BodyWriter::forget(const VariableSet& variables) {
  for (const int number : variables) scope_.known[number].reset();
}

void BodyWriter::write(std::span<const Statement> block) {
  for (const Statement& statement : block) {
    const size_t earlier = scope_.accesses.size();
    write(statement);
    if (!vectors_ || !vectors_->fetched || statement.kind >= Statement::Kind::If) continue;
    for (const Access& access : part(scope_.accesses, earlier)) fetch_ahead(access);
  }
}

void BodyWriter::fetch_ahead(const Access& access) {
  const auto& [dtype, shape] = scope_.types[access.buffer];
  if (step_of(access, shape, scope_.lanes.index) != 1) return;
  const int64_t in_line = kBytesInLine / size_of(dtype);
  const Sym start = substitute(offset_of(access, shape), {{scope_.lanes.index, 0}});
  for (int64_t lane = 0; lane < scope_.lanes.count(); lane += in_line) {
    const Sym ahead = start + lane + kBytesFetchedAhead / size_of(dtype);
    const std::pair line(access.buffer,
                         ahead.with_constant_term((ahead.constant_term() + in_line / 2) / in_line));
    if (contains(*vectors_->fetched, line)) continue;
    vectors_->fetched->push_back(line);
    b_.prefetch({scope_.buffer(access.buffer), ahead}, true);
  }
}

void BodyWriter::write(const Statement& statement) {
  cost_ += repeats_;
  switch (statement.kind) {
    using enum Statement::Kind;
    case Assign:
      return vectors_ && vectors_->reduced.contains(statement.number) ? reduce(statement)
                                                                      : assign(statement);
    case Store: return evaluator().store(statement);
    case Clear: return clear(statement.number);
    case Assert:
      return evaluator().check(evaluator().compute(statement.expressions[0]).value,
                               statement.message);
    case If: return write_if(statement);
    case While: return write_while(statement);
    case For:
    case Parallel: return write_for(statement);
  }
}

void BodyWriter::clear(int buffer) {
  if (vectors_) {
    vectors_->is_impossible = true;
    return;
  }
  const TensorType& type = scope_.types[buffer];
  schedule::for_each_vector(
      b_, product(type.shape), target_.lanes(type.dtype),
      [&](const Sym& first, const Lanes& lanes) {
        b_.store({scope_.buffer(buffer), first, std::nullopt, lanes.mask.value_or(guard_).id()},
                 b_.broadcast(loops::hold(b_, {type.dtype, 0}), lanes.count()));
      });
}

void BodyWriter::assign(const Statement& statement) {
  const auto [value, exact] = evaluator().compute(statement.expressions[0]);
  const loops::Variable& variable =
      vectors_ ? vectors_->own.at(statement.number) : variables_[statement.number];
  variable.set(where(guard_, value, variable.get()));
  scope_.known[statement.number] = exact;
}

/// The lanes go into the variable one by one, unless any order gives the same.
void BodyWriter::reduce(const Statement& statement) {
  const Expression& update = statement.expressions[0];
  const bool is_first = update.operands[0].kind == Expression::Kind::Variable &&
                        update.operands[0].number == statement.number;
  const int lanes = scope_.lanes.count();
  const Register active =
      b_.broadcast(scope_.lanes.mask ? guard_ & *scope_.lanes.mask : guard_, lanes);
  Register terms =
      b_.broadcast(evaluator().compute(update.operands[is_first ? 1 : 0]).value, lanes);
  const loops::Variable& variable = variables_[statement.number];
  Register total = variable.get();

  const bool is_sum = update.kind == Expression::Kind::Apply && update.op == ScalarOp::Add;
  const bool is_extreme =
      update.kind != Expression::Kind::Apply && (is_first || !is_float(update.dtype));
  const auto merge = [&](const Registers& a, const Registers& b) {
    return Registers{Evaluator::combine(update, a[0], b[0])};
  };
  if (is_extreme) {
    // Each lane first meets the total, which gets rid of its NaN.
    return variable.set(schedule::fold_lanes(
        {where(active, Evaluator::combine(update, total, terms), total)}, lanes, merge)[0]);
  }
  if (is_sum) terms = where(active, terms, loops::hold(b_, {update.dtype, -0.0}));
  if (is_sum && is_integer(update.dtype))
    return variable.set(total + schedule::fold_lanes({terms}, lanes, merge)[0]);
  for (int lane = 0; lane < lanes; ++lane) {
    const Register term = b_.shuffle(terms, {lane});
    const Register next = is_first ? Evaluator::combine(update, total, term)
                                   : Evaluator::combine(update, term, total);
    total = is_sum ? next : where(b_.shuffle(active, {lane}), next, total);
  }
  variable.set(total);
}

void BodyWriter::count_towards_stop(const Sym& iterations) {
  if (target_.is_gpu() || target_.is_microcontroller()) return;
  iterations_.set(iterations_.get() + b_.evaluate(iterations));
  b_.branch(greater(iterations_.get(), kIterationsBetweenStops), [&] {
    iterations_.set(b_.evaluate(0));
    b_.check(b_.goes_on(), scope_.fault("the call was stopped"));
  });
}

void BodyWriter::write_if(const Statement& statement) {
  const Register condition = evaluator().compute(statement.expressions[0]).value;
  const auto known = scope_.known;
  const auto arm = [&](const Statements& block, Register guard) {
    const Register outer = std::exchange(guard_, guard);
    write(block);
    guard_ = outer;
    scope_.known = known;
  };
  if (condition.lanes() == 1) {
    b_.branch(
        condition, [&] { arm(statement.body, guard_); }, [&] { arm(statement.otherwise, guard_); });
  } else {
    arm(statement.body, guard_ & condition);
    arm(statement.otherwise, guard_ & ~condition);
  }
  forget(assigned_in({&statement, 1}));
}

void BodyWriter::write_while(const Statement& loop) {
  if (vectors_) {
    vectors_->is_impossible = true;
    return;
  }
  forget(assigned_in(loop.body));
  const Sym outer = std::exchange(repeats_, times(repeats_, kUsualCount));
  b_.repeat_while([&] { return evaluator().compute(loop.expressions[0]).value; },
                  [&] {
                    write(loop.body);
                    count_towards_stop(1);
                  });
  repeats_ = outer;
  forget(assigned_in(loop.body));
}

void BodyWriter::write_for(const Statement& loop) {
  const auto [count, exact] = evaluator().compute(loop.expressions[0]);
  if (count.lanes() > 1 || guard_.lanes() > 1) {
    vectors_->is_impossible = true;
    return;
  }
  // No loop could finish more iterations, and proofs need a bound.
  constexpr int64_t kMost = kMaxElements << 12;
  const Sym extent =
      exact ? *exact : b_.adopt("count", minimum(maximum(count, 0), kMost), kMost + 1);
  const Sym outer =
      std::exchange(repeats_, times(repeats_, has_counters(extent) ? kUsualCount : max(extent, 0)));
  const bool is_nested = !scope_.facts.empty();
  write_iterations(loop, extent, 0, extent);
  if (is_nested && !provably_le(extent, kUsualCount)) count_towards_stop(extent);
  repeats_ = outer;
}

void BodyWriter::write_iteration(const Statement& loop, const Sym& counter) {
  forget(assigned_in(loop.body));
  scope_.known[loop.number] = counter;
  const Shape outer = std::exchange(
      scope_.facts,
      joined(scope_.facts, Shape{counter}, margins_below(counter, counts_.at(loop.number))));
  write(loop.body);
  scope_.facts = outer;
  forget(assigned_in({&loop, 1}));
}

void BodyWriter::write_iterations(const Statement& loop, const Sym& total, const Sym& first,
                                  const Sym& count) {
  counts_[loop.number] = total;
  const VectorPlan plan =
      vectors_ || b_.function().may_overlap ? VectorPlan{} : plan_vectors(loop, first, count);
  const int lanes = plan.lanes;
  if (lanes == 1) {
    write_in_order(loop, first, count);
    return forget(assigned_in({&loop, 1}));
  }
  has_vectors_ = true;
  b_.branch(b_.test(count - 1), [&] {
    const int step = (loop.handling.copies > 0 ? std::min(loop.handling.copies, kMostVectorsInStep)
                                               : kVectorsInStep) *
                     lanes;
    const bool fetches_ahead = loop.handling.is_vectorized && !target_.is_microcontroller() &&
                               !provably_lt(count, kLeastCountToAlign);
    const Sym head = write_until_aligned(loop, first, count, plan);
    const Sym steps = (count - head) / step;
    b_.loop("step", steps, [&](const Sym& i) {
      write_vector(loop, first + head + i * step, Lanes::of(step), fetches_ahead);
    });
    const Sym counted = std::exchange(repeats_, 0);
    schedule::for_each_whole_vector(b_, (count - head) % step, lanes,
                                    [&](const Sym& i, const Lanes& some) {
                                      write_vector(loop, first + head + steps * step + i, some);
                                    });
    repeats_ = counted;
  });
  forget(assigned_in({&loop, 1}));
}

void BodyWriter::write_in_order(const Statement& loop, const Sym& first, const Sym& count) {
  // A loop over a tensor's axis ends soon enough.
  const bool is_endless = !provably_le(count, kMaxDim);
  const auto write_rounds = [&](const Sym& start, const Sym& rounds, int64_t copies) {
    b_.loop("i", rounds, [&](const Sym& i) {
      const Sym counted = repeats_;
      for (int64_t copy = 0; copy < copies; ++copy, repeats_ = 0)
        write_iteration(loop, start + i * copies + copy);
      repeats_ = counted;
      if (is_endless) count_towards_stop(copies);
    });
  };
  const int64_t copies = std::min(loop.handling.copies, range(count).high);
  if (copies <= 1) return write_rounds(first, count, 1);
  const Sym whole = max(count, 0);
  write_rounds(first, whole / copies, copies);
  const Sym counted = std::exchange(repeats_, 0);
  if (whole % copies != 0) write_rounds(first + whole - whole % copies, whole % copies, 1);
  repeats_ = counted;
}

Sym BodyWriter::write_until_aligned(const Statement& loop, const Sym& first, const Sym& count,
                                    const VectorPlan& plan) {
  if (!plan.first_stored || provably_lt(count, kLeastCountToAlign)) return 0;
  const int64_t bytes = size_of(b_.function().buffers[plan.first_stored->buffer].dtype);
  const Register ahead = ((0 - b_.address_of(*plan.first_stored)) / bytes) & (plan.lanes - 1);
  Sym head = b_.adopt("head", where(b_.test(count - kLeastCountToAlign), ahead, b_.evaluate(0)),
                      plan.lanes);
  const Sym counted = std::exchange(repeats_, 0);
  schedule::for_each_whole_vector(b_, head, plan.lanes, [&](const Sym& i, const Lanes& some) {
    write_vector(loop, first + i, some);
  });
  repeats_ = counted;
  return head;
}

void BodyWriter::write_vector(const Statement& loop, const Sym& first, const Lanes& lanes,
                              bool fetches_ahead) {
  const bool is_trial = vectors_.has_value();
  vectors_ = {.reduced = carried_by(loop)};
  if (fetches_ahead) vectors_->fetched.emplace();
  for (const int number : assigned_in(loop.body))
    vectors_->own.emplace(
        number, b_.broadcast(loops::hold(b_, {kernel_.variables[number].dtype, 0}), lanes.count()));
  scope_.lanes = lanes;
  write_iteration(loop, first + lanes.index);
  scope_.lanes = {};
  if (!is_trial) vectors_.reset();
}

BodyWriter::VectorPlan BodyWriter::plan_vectors(const Statement& loop, const Sym& first,
                                                const Sym& count) {
  const int lanes = target_.lanes(DType::F32);
  const bool is_asked = loop.handling.is_vectorized;
  const bool is_unwanted =
      provably_le(count, std::max<int64_t>(loop.handling.copies, 2)) ||
      any_statement(loop.body, [](const Statement& x) { return x.handling.is_vectorized; });
  if (lanes == 1 || (is_unwanted && !is_asked) ||
      !std::ranges::all_of(carried_by(loop), [&](int x) { return reduction_of(x, loop); }))
    return {};

  // A trial shows what the body does in each lane.
  const Lanes trial = Lanes::of(lanes);
  Shape outer = variables(first + count);
  for (const std::optional<Sym>& x : scope_.known) outer = joined(outer, variables(x.value_or(0)));
  const auto [known, cost, earlier] = std::tuple(scope_.known, cost_, scope_.accesses.size());
  vectors_.emplace();
  b_.dry_run([&] {
    write_vector(loop, first + outer.emplace_back(Sym::index("start", kMaxElements)), trial);
  });
  const bool is_possible = !vectors_->is_impossible;
  vectors_.reset();
  scope_.known = known;
  cost_ = cost;
  const std::vector<Access> accesses = part(scope_.accesses, earlier);
  scope_.accesses.resize(earlier);

  const auto is_fixed = [&](const Sym& position) {
    return std::ranges::all_of(variables(position), [&](const Sym& x) {
      return x == trial.index || !x.atom()->has_index || contains(outer, x);
    });
  };
  if (is_asked && !is_possible) fail("{}: this loop can't run as vectors", loop.message);
  if (!is_asked && (!is_possible || !lanes_stay_apart(accesses, trial.index, is_fixed))) return {};
  const auto steps = transformed(accesses, [&](const Access& x) {
    return step_of(x, scope_.types[x.buffer].shape, trial.index);
  });
  const bool is_innermost = !any_statement(loop.body, std::mem_fn(&Statement::is_loop));
  // Otherwise an inner loop is the better one, or only the additions of one chain would be left.
  const bool pays = contains(steps, 1) &&
                    (!contains(steps, std::nullopt) || (is_innermost && carried_by(loop).empty()));
  const bool has_doubles = std::ranges::any_of(accesses, [&](const Access& x) {
    return size_of(scope_.types[x.buffer].dtype) == sizeof(double);
  });
  if (!pays && !is_asked) return {};
  VectorPlan plan{has_doubles ? lanes / 2 : lanes};
  for (size_t i = 0; (is_innermost || is_asked) && i < accesses.size(); ++i) {
    if (!accesses[i].is_store || steps[i] != 1) continue;
    const int buffer = accesses[i].buffer;
    const Sym offset = offset_of(accesses[i], scope_.types[buffer].shape);
    Shape inner = variables(offset);
    std::erase_if(inner, [&](const Sym& x) {
      return !x.atom()->has_index || (x != outer.back() && contains(outer, x));
    });
    plan.first_stored = {scope_.buffer(buffer),
                         substitute(offset, bind_all(inner, Shape(inner.size())))};
  }
  return plan;
}

}  // namespace ingot::kernels
