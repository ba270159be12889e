// Updates in place. Fusion plans each scatter as a copy of its data, which the next stage updates.
// It does the same for an If or a While whose bodies update an operand in place.
// The copy can be left out if the result takes the data's memory and nothing reads the data later.
#pragma once

#include <vector>

#include "plan/streams.hpp"

namespace ingot::plan {

/// An output that is an input but for what updates write, and that may have the input's memory.
struct Alias {
  /// Their positions in the graph.
  int output;
  int input;
  /// The group that copies the input. It is not needed if the output's memory holds that already.
  int copy;
  /// The groups that update the copy. Without any, the output is the unchanged input.
  std::vector<int> updates;
  /// Otherwise the copy is an `optional_copy`, whose size and unspecified elements may differ.
  bool is_exact;
  /// The updates are scatters, and nothing overwrites what they read, so they can run again after
  /// the last group.
  bool is_repeatable;
};

/// For each storage, the last group that reads it or -1, and the groups that write it.
struct Accesses {
  Accesses(const Stages& stages, const std::vector<Group>& groups);

  std::vector<int> last_reader;
  std::vector<std::vector<int>> writers;
};

/// Makes every use of a storage one of `home[storage]`.
void move_storages(Stages& stages, const std::vector<StorageId>& home);

/// Lets an update change the result of an earlier one where it lies. It comes before layouts.
void join_updates(Stages& stages);

std::vector<Alias> find_aliases(const Stages& stages, const std::vector<Group>& groups,
                                const std::vector<Stream>& streams);

}  // namespace ingot::plan
