// A map that reads along another axis than it writes. It loads a square of vectors along the one,
// and turns that in registers, where a plain map would load each lane by itself.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;
using loops::Registers;

/// Each row of a square has a copy of the formula, and a long one hides slow loads anyway.
constexpr int64_t kLongestTurnedFormula = 48;
/// A unit reads whole cache lines of so many rows.
constexpr int64_t kStripHeight = 16;
constexpr int64_t kStripLength = 512;

class Transposition {
 public:
  /// `across` is a position among the axes, whose last is the innermost of the result.
  Transposition(const Job& job, std::vector<Axis> axes, int across)
      : formula_(job.formulas.finish),
        turned_(formula_),
        lanes_(job.lanes()),
        across_(axes[across]),
        inner_(take_innermost(axes)),
        outer_(joined(part(axes, 0, across), part(axes, across + 1))) {
    for (loops::Statement& statement : turned_.code.body) {
      const auto* load = std::get_if<loops::Load>(&statement.action);
      if (!load || !runs_across(load->from)) continue;
      const DType dtype = turned_.code.registers[statement.result].dtype;
      if (dtype == DType::Bool) continue;
      loads_.emplace_back(load->from, dtype);
      statement.action = loops::Parameter{static_cast<int>(loads_.size() - 1)};
    }
  }

  bool applies() const {
    const auto is_linear = [&](const Sym& test) {
      return slope(test, inner_.variable) && slope(test, across_.variable);
    };
    return !loads_.empty() &&
           std::min(estimate(inner_.extent), estimate(across_.extent)) >= lanes_ &&
           std::ranges::all_of(formula_.tests(), is_linear);
  }

  Shape units() const {
    return joined(extents_of(outer_), Shape{ceil_div(across_.extent, kStripHeight),
                                            ceil_div(inner_.extent, kStripLength)});
  }

  Sym unit_cost() const {
    return kStripHeight * ceil_div(min(inner_.extent, kStripLength), lanes_) * formula_.cost();
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point point = enclosing.with(outer_, digits);
    const auto for_each_side = [&](const Axis& axis, const Sym& strip, int64_t size,
                                   const std::function<void(const Sym&)>& body) {
      const Sym first = strip * size;
      b.loop("square", ceil_div(min(axis.extent - first, size), lanes_), [&](const Sym& i) {
        body(b.let("square", first / lanes_ + i, ceil_div(axis.extent, lanes_)) * lanes_);
      });
    };
    for_each_side(inner_, digits.back(), kStripLength, [&](const Sym& column) {
      for_each_side(across_, digits.end()[-2], kStripHeight, [&](const Sym& row) {
        b.branch(
            tests_of_square(point, row, column), [&] { turn(b, point, row, column); },
            [&] { copy_border(b, point, row, column); });
      });
    });
  }

 private:
  bool runs_across(const loops::Address& from) const {
    return !from.displacement && slope(from.offset, across_.variable) == 1 &&
           depends_on(from.offset, inner_.variable) && slope(from.offset, inner_.variable) != 1;
  }

  Bindings at(const Point& point, const Sym& row, const Sym& column) const {
    return point.with(across_, row).with(inner_, column).bindings();
  }

  /// They hold if the square is whole and has no padding, so its loads need no masks.
  std::vector<Sym> tests_of_square(const Point& point, const Sym& row, const Sym& column) const {
    std::vector<Sym> tests{across_.extent - row - lanes_, inner_.extent - column - lanes_};
    for (const int down : {0, lanes_ - 1}) {
      for (const int right : {0, lanes_ - 1})
        tests = joined(tests, substitute(formula_.tests(), at(point, row + down, column + right)));
    }
    return tests;
  }

  void turn(Builder& b, const Point& point, const Sym& row, const Sym& column) const {
    const auto squares = transformed(loads_, [&](const auto& load) {
      return transposed(transformed(sequence(0, lanes_), [&](int i) {
        return b.load(
            {load.first.buffer, substitute(load.first.offset, at(point, row, column + i))},
            {load.second, lanes_});
      }));
    });
    const Lanes lanes = Lanes::of(lanes_);
    for (int i = 0; i < lanes_; ++i) {
      instantiate(b, turned_, at(point, row + i, column + lanes.index), lanes,
                  transformed(squares, [&](const Registers& square) { return square[i]; }));
    }
  }

  void copy_border(Builder& b, const Point& point, const Sym& row, const Sym& column) const {
    b.loop("row", min(across_.extent - row, lanes_), [&](const Sym& i) {
      const auto copy = [&](const Sym&, const Lanes& lanes) {
        instantiate(b, formula_, at(point, row + i, column + lanes.index), lanes);
      };
      b.branch(
          b.test(inner_.extent - column - lanes_), [&] { copy(0, Lanes::of(lanes_)); },
          [&] { for_each_vector(b, inner_.extent % lanes_, lanes_, copy); });
    });
  }

  const loops::Formula& formula_;
  /// It takes the results of `loads_` as parameters.
  loops::Formula turned_;
  std::vector<std::pair<loops::Address, DType>> loads_;
  int lanes_;
  Axis across_;
  Axis inner_;
  std::vector<Axis> outer_;
};

}  // namespace

std::optional<Work> schedule_transposition(const Job& job) {
  const loops::Formula& formula = job.formulas.finish;
  if (job.lanes() < 4 || formula.cost() > kLongestTurnedFormula) return std::nullopt;
  const std::vector<Axis> axes = coalesce(job.order.axes, formula.expressions());
  for (int across = 0; across + 1 < axes.size(); ++across) {
    const Transposition schedule(job, axes, across);
    if (schedule.applies())
      return Work{"transposition", product(schedule.units()), schedule.unit_cost(),
                  std::bind_front(&Transposition::emit, schedule)};
  }
  return std::nullopt;
}

}  // namespace ingot::schedule
