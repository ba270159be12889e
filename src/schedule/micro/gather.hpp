// Copying a row of a product's left operand, such as a pixel's window with its padding.
#pragma once

#include "schedule/nest.hpp"

namespace ingot::schedule {

inline constexpr int kStepsInRound = 4;

/// A loop with so many steps in each round. One of up to twice as many steps is written out.
void short_loop(loops::Builder& b, const Sym& count, const std::function<void(const Sym&)>& step);

class RowGatherer {
 public:
  /// Takes consecutive elements, and the position of the first within the row.
  using Put = std::function<void(const Sym& position, loops::Register elements)>;

  /// `longest` is the count of elements in the longest vector that the core moves.
  RowGatherer(const loops::Formula& operand, std::vector<Axis> reduction, int longest);

  /// Whether a row is so many consecutive elements in memory.
  bool lies_whole(const Sym& length) const;
  /// Whether the pieces of a row are whole vectors, or single elements of those.
  bool moves_whole_vectors() const;

  void gather(loops::Builder& b, const Point& row, const Put& put) const;

 private:
  void gather(loops::Builder& b, const Point& point, const std::vector<Axis>& axes,
              const Sym& position, const Put& put) const;
  void copy(loops::Builder& b, const Point& point, std::vector<Axis> axes, const Sym& position,
            int longest, const Put& put) const;
  std::optional<std::vector<Sym>> tests_of_all(const Point& point,
                                               const std::vector<Axis>& axes) const;
  std::vector<Axis> runs_of(const std::vector<Axis>& axes) const;
  bool pads_along(const std::vector<Axis>& axes) const;

  const loops::Formula& operand_;
  std::vector<Axis> reduction_;
  int longest_;
};

}  // namespace ingot::schedule
