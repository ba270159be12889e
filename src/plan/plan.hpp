// Which kernels a graph becomes, and what lies in memory between them.
#pragma once

#include <string>

#include "plan/aliases.hpp"
#include "plan/streams.hpp"
#include "target/core.hpp"

namespace ingot::plan {

struct Plan {
  Plan() = default;
  /// The groups point into the stages, so a copy would point into the original.
  Plan(Plan&&) = default;

  Stages stages;
  /// One for each kernel or step of control, in the order in which they run.
  std::vector<Group> groups;
  std::vector<Stream> streams;
  std::vector<Alias> aliases;
  /// The positions of the outputs that stages write straight over the arguments that they replace.
  std::vector<int> overwriting;
  /// Of each If and While.
  std::unordered_map<const Node*, std::vector<Plan>> bodies;
  UpdatedOperands updated;

  /// Null unless the output is an exact alias of that input.
  const Alias* find_update(int output, int input) const;
};

Plan make_plan(const Graph& graph, const Core& core, const KindOf& kind_of);

std::string print(const Plan& plan);

}  // namespace ingot::plan
