#pragma once

#include "schedule/layout.hpp"
#include "schedule/stage.hpp"

namespace ingot::schedule {

/// The stages of one kernel. If there are several, their first `row_rank` axes are the same, and
/// the kernel takes one row through all of them before it starts the next.
struct Group {
  std::vector<const Stage*> stages;
  std::vector<LoopOrder> orders;
  int row_rank = 0;
};

/// Joins each reduction of rows with the stages after it that work on the same rows, as those of a
/// softmax or a norm do. Temporaries that never leave such a group become Rows.
std::vector<Group> group_rows(Stages& stages);

}  // namespace ingot::schedule
