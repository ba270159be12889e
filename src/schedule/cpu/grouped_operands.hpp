// How a tile of a grouped product on a CPU reads its rows and its panel of weights.
#pragma once

#include "schedule/grouped_product.hpp"
#include "schedule/work.hpp"

namespace ingot::schedule {

struct GroupedTile {
  loops::Builder& b;
  std::vector<Point> rows;
  /// The point around the stage, which has neither a row nor a column yet.
  Point enclosing;
  Sym first_column;
  /// Its place among the tiles that pass over the panel in turn, if it is one of several.
  std::optional<Sym> in_block = std::nullopt;
  /// It holds the panel as it is multiplied, if that is unpacked once for all those tiles.
  std::optional<loops::BufferId> unpacked = std::nullopt;
};

class GroupedOperands {
 public:
  explicit GroupedOperands(const Job& job);

  /// Of one row, and there of the elements `k` of a group if the operand has those.
  loops::Register of_row(const GroupedTile& tile, GroupedOperand which, int row, const Sym& group,
                         const Sym& k = 0, const loops::Lanes& lanes = {}) const;
  /// One vector of the panel, with so many bytes of each column's codes, from `byte` on.
  loops::Register codes(const GroupedTile& tile, const Sym& group, const Sym& byte, int in_lane,
                        int vector) const;
  /// One vector of another part of the weights, as it is stored.
  loops::Register part(const GroupedTile& tile, GroupedOperand which, const Sym& group,
                       int vector) const;
  /// The scales or the offsets in float32, for each vector.
  loops::Registers parameters(const GroupedTile& tile, GroupedOperand which,
                              const Sym& group) const;
  /// Each group fetches as many bytes as it reads.
  void prefetch_ahead(const GroupedTile& tile, const Sym& group) const;

  const Node& anchor;
  const composites::GroupedProduct& product;
  const BlockFormat& format;
  const Core& core;
  int lanes;
  /// In a row of a panel.
  int vectors;
  int64_t groups;
  /// From one code to the next of those that share a byte of the narrowest plane.
  int64_t stride;

 private:
  Point in_panel(const GroupedTile& tile, const Sym& group, const Sym& column) const;
  loops::Register load(loops::Builder& b, GroupedOperand which, const Point& at,
                       const loops::Lanes& along) const;
  loops::Address address_of(GroupedOperand which, const Point& at) const;

  const Formulas& formulas_;
  Axis columns_;
  Axis groups_;
  Axis within_;
};

}  // namespace ingot::schedule
