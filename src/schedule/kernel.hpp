#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "loops/ir.hpp"
#include "plan/rows.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

struct Kernel {
  loops::Function function;
  std::string schedule;
  Sym tasks;
  Sym scratch_bytes;
  Sym flops;
  /// What the function's arguments point to.
  std::vector<plan::StorageId> arguments;
  /// What its faults mean.
  std::vector<std::string> messages;
  /// If not empty, all that `function` follows from. It has no body if that has come before.
  std::string recipe;
};

/// The kernels so far, without their functions, by recipe. Models repeat their layers.
using KnownKernels = std::unordered_map<std::string, Kernel>;

/// The offset in bytes of a storage, within memory that is aligned.
using OffsetOf = std::function<Sym(plan::StorageId)>;

/// Picks a schedule for each stage of the group, and cuts their work into tasks.
Kernel build_kernel(const plan::Group& group, const plan::Stages& stages, const Core& core,
                    KnownKernels& known, const OffsetOf& offset_of);

}  // namespace ingot::schedule
