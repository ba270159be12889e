// Layers that take turns by rows, so that the tensors between them never exist whole.
#pragma once

#include <map>

#include "plan/reach.hpp"
#include "plan/rows.hpp"

namespace ingot::plan {

/// Consecutive groups that run in rounds. In round t, each computes those of the rows from
/// `period` * t - `delay` on that exist, `period` of them. No row is computed twice.
struct Stream {
  struct Member {
    /// Among its stage's axes.
    int axis;
    int64_t period;
    int64_t delay;
    /// What a row reads of the results of the members before.
    std::map<StorageId, Reach> reaches;
  };
  /// A result of which only the last rows are held. After a round, those that the next one needs
  /// move to the front.
  struct Window {
    int axis;
    int64_t row_bytes;
    int64_t period;
    /// The row that it starts with in round 0.
    int64_t first;
    int64_t kept;

    int64_t bytes() const { return (kept + period) * row_bytes; }
  };

  int first_group;
  std::vector<Member> members;
  std::map<StorageId, Window> windows;
  int64_t first_round = 0;
  int64_t end_round = 0;

  int last_group() const { return first_group + static_cast<int>(members.size()) - 1; }
};

/// The fewest streams that about minimise the peak of the temporaries. It shrinks their windows'
/// storages.
std::vector<Stream> plan_streams(const std::vector<Group>& groups, std::vector<Storage>& storages);

}  // namespace ingot::plan
