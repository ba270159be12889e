// What planning needs to know of the node that a stage is built around. The schedules supply it,
// so nothing in this folder asks which operation an anchor is.
#pragma once

#include "graph/graph.hpp"

namespace ingot::plan {

struct Stage;

class AnchorKind {
 public:
  enum class Traversal : uint8_t {
    /// The plan orders the stage's loops to suit the layout of its operands.
    Free,
    /// The schedule picks its own tiles, and writes the last axis innermost.
    Tiled,
    /// The result depends on the order along some axes, so the stage has no epilogue.
    Ordered,
  };

  /// How the schedule reads an operand, which decides what may be fused into that read.
  enum class Access : uint8_t {
    /// It evaluates the operand's formula for every term.
    Computed,
    /// It copies the operand to scratch memory, and so evaluates each element about once.
    Copied,
    /// Its inner loop only follows addresses, so the operand must be in memory.
    Addressed,
  };

  virtual ~AnchorKind() = default;

  virtual Traversal traversal() const { return Traversal::Free; }

  /// Whether the schedule can compute any box of the result alone, as bands and streams need.
  virtual bool takes_regions() const { return traversal() != Traversal::Ordered; }

  /// How many of the last axes of the first operand it reduces.
  virtual int reduced_rank(const Node& /*anchor*/) const { return 1; }

  /// Where the stage reads an operand. By default that is at its own axes and then the reduced
  /// ones.
  virtual Index operand_index(const Stage& stage, int operand) const;

  virtual Access access(const Stage& /*stage*/, int /*operand*/) const { return Access::Computed; }

  /// Whether the schedule computes this contraction itself, given where an operand reads it.
  virtual bool absorbs(const Stage& /*stage*/, const Node& /*contraction*/,
                       const Index& /*index*/) const {
    return false;
  }
};

/// Gives the kind of any node that anchors a kernel.
using KindOf = std::function<const AnchorKind&(const Node&)>;

}  // namespace ingot::plan
