#include "schedule/nest.hpp"

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"

namespace ingot::schedule {

using loops::Builder;
using loops::Lanes;

Point::Point(const Stage& stage, const Index& corner) {
  for (size_t i = 0; const Axis& axis : joined(stage.axes, stage.reduction)) {
    const Sym first = i < corner.size() ? corner[i++] : 0;
    if (!axis.variable.atom()) continue;
    bindings_.emplace_back(axis.variable, first);
    corner_.push_back(first);
  }
}

Point Point::with(const Axis& axis, const Sym& value) const {
  Point result = *this;
  for (size_t i = 0; i < corner_.size(); ++i) {
    if (bindings_[i].first == axis.variable) result.bindings_[i].second = corner_[i] + value;
  }
  return result;
}

Point Point::with(const std::vector<Axis>& axes, const Index& values) const {
  Point result = *this;
  for (size_t i = 0; i < axes.size(); ++i) result = result.with(axes[i], values[i]);
  return result;
}

std::vector<Axis> coalesce(const std::vector<Axis>& axes, const std::vector<Sym>& expressions) {
  // The outer variable stays 0, and the inner runs past its extent: linear uses can't tell.
  const auto move_as_one = [&](const Axis& outer, const Axis& inner) {
    return std::ranges::all_of(expressions, [&](const Sym& x) {
      const std::optional<Sym> step = slope(x, inner.variable);
      return step && slope(x, outer.variable) == *step * inner.extent;
    });
  };
  std::vector<Axis> merged;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (i > 0 && move_as_one(axes[i - 1], axes[i])) {
      merged.back() = {axes[i].variable, merged.back().extent * axes[i].extent};
    } else {
      merged.push_back(axes[i]);
    }
  }
  return merged;
}

Axis take_innermost(std::vector<Axis>& axes) {
  if (axes.empty()) return {0, 1};
  Axis innermost = axes.back();
  axes.pop_back();
  return innermost;
}

Index split_position(Builder& b, const Sym& position, const Shape& extents) {
  Index digits = delinearize(position, extents);
  for (size_t i = 0; i < digits.size(); ++i) digits[i] = b.let("at", digits[i], extents[i]);
  return digits;
}

void for_each_point(Builder& b, const std::vector<Axis>& axes, const Point& outer,
                    const std::function<void(const Point&)>& body) {
  if (axes.empty()) return body(outer);
  b.loop("k", axes[0].extent,
         [&](const Sym& i) { for_each_point(b, part(axes, 1), outer.with(axes[0], i), body); });
}

void for_each_vector(Builder& b, const Sym& extent, int lanes,
                     const std::function<void(const Sym&, const Lanes&)>& body) {
  const Sym rest = extent % lanes;
  if (rest == 0 || !rest.is_constant()) return for_each_whole_vector(b, extent, lanes, body);
  for_each_whole_vector(b, extent - rest, lanes, body);
  body(extent - rest, Lanes::of(rest.constant_term()));
}

void for_each_whole_vector(Builder& b, const Sym& extent, int lanes,
                           const std::function<void(const Sym&, const Lanes&)>& body) {
  b.loop("vector", extent / lanes,
         [&](const Sym& vector) { body(vector * lanes, Lanes::of(lanes)); });
  const Sym rest = extent % lanes;
  b.branch(b.test(rest - 1), [&] {
    Lanes tail = Lanes::of(lanes);
    tail.mask = test_lanes(b, rest - 1 - tail.index, tail);
    body(extent - rest, tail);
  });
}

void unrolled_loop(Builder& b, const Sym& extent, int steps_in_round,
                   const std::function<void(const Sym&)>& step,
                   const std::function<void(const Sym&)>& start_round) {
  const Sym rounds = extent / steps_in_round;
  b.loop("round", rounds, [&](const Sym& round) {
    if (start_round) start_round(round * steps_in_round);
    for (int i = 0; i < steps_in_round; ++i) step(round * steps_in_round + i);
  });
  b.loop("step", extent % steps_in_round, [&](const Sym& i) { step(rounds * steps_in_round + i); });
}

std::vector<Sym> tests_outside(const loops::Formula& formula, const Point& point,
                               const std::vector<Axis>& inner) {
  std::vector<Sym> tests = formula.tests();
  std::erase_if(tests, [&](const Sym& test) {
    return std::ranges::any_of(inner,
                               [&](const Axis& axis) { return depends_on(test, axis.variable); });
  });
  return substitute(tests, point.bindings());
}

void specialize(Builder& b, const std::vector<Sym>& tests, const std::function<void()>& body) {
  b.branch(tests, body, body);
}

Accumulators::Accumulators(Builder& b, const std::vector<Scalar>& identity, int lanes)
    : variables_(transformed(identity, [&](Scalar x) {
        return loops::Variable(b.broadcast(loops::hold(b, x), lanes));
      })) {}

loops::Registers Accumulators::get() const {
  return transformed(variables_, std::mem_fn(&loops::Variable::get));
}

void Accumulators::set(const loops::Registers& values) const {
  for (size_t i = 0; i < values.size(); ++i) variables_[i].set(values[i]);
}

LongSums long_sums(Builder& b, const Formulas& fold, const std::vector<Accumulators>& accumulators,
                   const Sym& terms) {
  if (!fold.is_float_sum) return {b, {}, terms};
  return {b, transformed(accumulators, [](const Accumulators& x) { return x.variables()[0]; }),
          terms};
}

void scan_along(Builder& b, const Formulas& fold, const Accumulators& running, const Sym& count,
                const std::function<Point(const Sym&)>& element, const Lanes& lanes) {
  const LongSums sums = long_sums(b, fold, {running}, count);
  sums.carry();
  sums.for_each_run(count, 1, [&](const Sym& first, const Sym& steps) {
    b.loop("k", steps, [&](const Sym& k) {
      const Bindings at = element(first + k).bindings();
      running.set(instantiate(b, fold.update, at, lanes, running.get()));
      instantiate(b, fold.finish, at, lanes, {sums.total(0, running.get()[0])});
    });
  });
}

}  // namespace ingot::schedule
