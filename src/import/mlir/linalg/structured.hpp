// An operation of linalg is a nest of loops over a box, in which each operand has an index.
#pragma once

#include "import/mlir/op.hpp"
#include "ops/nest/loop_nest.hpp"

namespace ingot::mlir {

struct Access {
  Item data;
  /// In terms of the counters of a LoopNest over the extents.
  Index index;

  Item read(const LoopNest& nest) const;
  /// `data` with `elements` in place of its own, or combined with them by `op`.
  Item write(const LoopNest& nest, const Item& elements,
             std::optional<ScalarOp> op = std::nullopt) const;
};

struct Structured {
  Shape extents;
  std::vector<Access> inputs;
  std::vector<Access> outputs;
};

/// Gives an operand's index for the counters.
using IndexMap = std::function<Index(const Index& counters)>;
IndexMap picking(const Axes& loops);

/// Finds the extents of so many loops in the operands' shapes, and makes sure that no index leaves
/// its operand. There is a map for each operand, and the last operands are the outputs.
Structured structure(const Op& op, int loop_count, const std::vector<IndexMap>& maps);
/// The same from the attribute indexing_maps.
Structured structure(const Op& op);
/// Each operand is a scalar or has an axis for each loop.
Structured elementwise_structure(const Op& op);

/// The outputs after the operation's region has run at each point in turn. It takes the inputs'
/// elements, and then perhaps the outputs'.
Items run_body(const Op& op, const Structured& loops);

/// What an operation of arith or complex does, if the order of its terms changes only the rounding.
std::optional<ScalarOp> combiner_named(std::string_view name);
/// Combines `terms` into the output, if `combiner` names such an operation.
std::optional<Item> accumulate(const LoopNest& nest, const Access& output,
                               std::string_view combiner, const Item& terms);

}  // namespace ingot::mlir
