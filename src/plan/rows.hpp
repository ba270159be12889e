#pragma once

#include "plan/layout.hpp"
#include "plan/stage.hpp"
#include "target/core.hpp"

namespace ingot::plan {

/// How a group's work is cut, so that what one stage writes is still in the cache for the next.
struct Bands {
  /// They count the bands along each axis that is cut.
  std::vector<Axis> axes;
  /// Further variables, each in terms of those before it.
  Bindings origins;
  /// What each stage computes for one band.
  std::vector<Region> regions;

  /// The first band is as large as any.
  Sym in_first(const Sym& size) const {
    return substitute(size, bind_all(variables_of(axes), Index(axes.size())));
  }
};

/// The stages of one kernel. If there are several, the kernel takes a band through all of them
/// before it starts the next. Without bands it takes a row: their first `row_rank` axes are the
/// same.
struct Group {
  std::vector<const Stage*> stages;
  std::vector<LoopOrder> orders;
  int row_rank = 0;
  std::optional<Bands> bands;
};

/// Joins each reduction of rows with the stages after it that work on the same rows, as those of a
/// softmax or a norm do, and stages that have the same condition. Temporaries that never leave such
/// a group become Scratch. A group also takes a map of several parts before it, and on a GPU,
/// where launches are costly, one of any kind.
std::vector<Group> group_rows(Stages& stages, const Core& core);

}  // namespace ingot::plan
