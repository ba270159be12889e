// Updates in place. Fusion plans each scatter as a copy of its data, which the next stage updates.
// The copy can be left out if the result takes the data's memory and nothing reads the data later.
#pragma once

#include <vector>

#include "plan/streams.hpp"

namespace ingot::plan {

/// An output that is an input but for what scatters write, and that may have the input's memory.
struct Alias {
  /// Their positions in the graph.
  int output;
  int input;
  /// The group that copies the input. It is not needed if the output's memory holds that already.
  int copy;
  /// The groups that update the copy. Without any, the output is the unchanged input.
  std::vector<int> scatters;
  /// Otherwise the copy is an `optional_copy`, whose size and unspecified elements may differ.
  bool is_exact;
  /// Nothing overwrites what the scatters read, so they can run again after the last group.
  bool is_repeatable;
};

/// Lets a scatter update the result of an earlier one where it lies. It comes before layouts.
void join_scatters(Stages& stages);

std::vector<Alias> find_aliases(const Stages& stages, const std::vector<Group>& groups,
                                const std::vector<Stream>& streams);

}  // namespace ingot::plan
