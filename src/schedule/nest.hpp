// The pieces that schedules build their loops from.
#pragma once

#include <functional>
#include <vector>

#include "loops/formula.hpp"
#include "plan/stage.hpp"
#include "schedule/formulas.hpp"
#include "schedule/long_sums.hpp"

namespace ingot::schedule {

/// Values for some of a stage's variables. The others are 0. All count from the corner of a region.
class Point {
 public:
  explicit Point(const Stage& stage, const Index& corner = {});

  Point with(const Axis& axis, const Sym& value) const;
  Point with(const std::vector<Axis>& axes, const Index& values) const;
  const Bindings& bindings() const { return bindings_; }

 private:
  Bindings bindings_;
  Index corner_;
};

/// Merges neighbouring axes along which all of `expressions` move as along one.
std::vector<Axis> coalesce(const std::vector<Axis>& axes, const std::vector<Sym>& expressions);

/// Removes and returns the innermost axis, or gives one of extent 1.
Axis take_innermost(std::vector<Axis>& axes);

/// Names the digits of a position, so that proofs know their ranges.
Index split_position(loops::Builder& b, const Sym& position, const Shape& extents);

void for_each_point(loops::Builder& b, const std::vector<Axis>& axes, const Point& outer,
                    const std::function<void(const Point&)>& body);

/// Covers 0 to `extent` - 1 with vectors. `first` is the position of the first lane. What remains
/// at the end is a shorter vector if its length is known, and otherwise a masked one.
void for_each_vector(loops::Builder& b, const Sym& extent, int lanes,
                     const std::function<void(const Sym& first, const loops::Lanes&)>& body);

/// The same, but what remains is always a masked vector.
void for_each_whole_vector(loops::Builder& b, const Sym& extent, int lanes,
                           const std::function<void(const Sym& first, const loops::Lanes&)>& body);

/// A loop whose body takes several steps, after `start_round` with the first of them.
void unrolled_loop(loops::Builder& b, const Sym& extent, int steps_in_round,
                   const std::function<void(const Sym&)>& step,
                   const std::function<void(const Sym&)>& start_round = {});

/// The tests of a formula at `point` that don't depend on the `inner` axes.
std::vector<Sym> tests_outside(const loops::Formula& formula, const Point& point,
                               const std::vector<Axis>& inner);

/// Emits `body` for when all of `tests` hold, where it needn't test them again, and for otherwise.
void specialize(loops::Builder& b, const std::vector<Sym>& tests,
                const std::function<void()>& body);

/// The accumulators of one vector of results.
class Accumulators {
 public:
  Accumulators(loops::Builder& b, const std::vector<Scalar>& identity, int lanes);

  loops::Registers get() const;
  void set(const loops::Registers& values) const;
  const std::vector<loops::Variable>& variables() const { return variables_; }

 private:
  std::vector<loops::Variable> variables_;
};

/// For the accumulators of any fold. It does nothing unless that is a sum of floats.
LongSums long_sums(loops::Builder& b, const Formulas& fold,
                   const std::vector<Accumulators>& accumulators, const Sym& terms);

/// Folds `count` elements in order, and finishes each partial result.
void scan_along(loops::Builder& b, const Formulas& fold, const Accumulators& running,
                const Sym& count, const std::function<Point(const Sym&)>& element,
                const loops::Lanes& lanes = {});

}  // namespace ingot::schedule
