// A graph, cut into stages: each is one loop nest that reads some tensors and writes another.
#pragma once

#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"
#include "plan/anchor_kind.hpp"

namespace ingot::plan {

using StorageId = int;

/// A box of indices.
struct Region {
  Index first;
  Shape extents;
};

/// A tensor that exists in memory.
struct Storage {
  /// A Result is that of a control node, which finds memory for it unless it updates an operand in
  /// place. Of a Scratch, each worker holds only the part that it is working on.
  enum class Role : uint8_t { Input, Output, Weight, Temporary, Scratch, Result };

  Role role;
  TensorType type;
  /// Among the graph's inputs or outputs.
  int position = 0;
  Tensor weight;
  /// The layout: the axes from the outermost to the innermost. Empty until it is chosen. A Scratch
  /// that holds one row leaves the leading axes out.
  Axes order;
  /// The part that a Scratch holds, if that is a band.
  std::optional<Region> band;
  /// Why a Temporary is not computed where it is used, in the user's words.
  std::string_view reason;
  /// The elements that are left unused after each slice of the outermost axis in memory.
  int64_t gap = 0;

  /// The sizes of the axes in memory, outermost first.
  Shape held() const;
  /// In elements.
  Sym offset(const Index& index) const;
  Sym elements() const;
  Sym bytes() const;
};

struct Read {
  StorageId storage;
  /// 0 along the axes where a gather's position depends on data.
  Index index;
  bool in_reduction;
  /// For a gather, the index if its positions were in order, as those of a resize are. It only
  /// guides layouts.
  Index likely_index = {};
};

/// storage[destination] = value[index]
struct Write {
  Value value;
  Index index;
  StorageId storage;
  Index destination;
  /// Which part of the stage's concatenation it is computed from, if it is an epilogue of one. Then
  /// `index` may lie past the value's end, where nothing is written.
  std::optional<int> piece;
};

/// A loop's variable is 0 if its extent is at most 1.
struct Axis {
  Sym variable;
  Sym extent;

  bool operator==(const Axis&) const = default;
};

struct Stage {
  /// The node that the stage is built around, unless it only maps and moves elements. After a
  /// reduction or a contraction, the rest of the stage is computed from its accumulators.
  const Node* anchor = nullptr;
  /// Null without an anchor, and for control.
  const AnchorKind* kind = nullptr;
  std::vector<Axis> axes;
  std::vector<Axis> reduction;
  std::vector<Read> reads;
  std::vector<Write> writes;
  /// The nodes that it computes, last first.
  std::vector<const Node*> nodes;
  /// A contraction that the anchor has absorbed, as attention does the product of its queries and
  /// keys, and the index at which it is read. The stage's last reduced axis is that one's.
  const Node* absorbed = nullptr;
  Index absorbed_index;
  /// Bools along the stage's leading axes. Where one is false, nothing reads that slice of the
  /// result, and the stage skips it.
  std::optional<StorageId> condition;

  /// The anchor, if it is a contraction of packed panels, or of tiles.
  const prim::Contract* matmul() const;
  bool has_tiles() const { return kind && kind->traversal() == AnchorKind::Traversal::Tiled; }
  bool is_ordered() const { return kind && kind->traversal() == AnchorKind::Traversal::Ordered; }
  /// Whether it can compute any box of its result alone.
  bool takes_regions() const { return kind ? kind->takes_regions() : !anchor; }
  /// The anchor, if it is a reduction or a scan.
  const prim::Reduce* fold() const;
  /// Whether the anchor is no kernel's work, but binds a dimension, or runs a body or a user's
  /// code.
  bool is_control() const;
  /// Those that it reads or writes.
  std::vector<StorageId> storages() const;
};

struct Stages {
  std::vector<Storage> storages;
  std::unordered_map<Value, StorageId> storage_of;
  /// In the order in which they run.
  std::vector<Stage> stages;
};

std::vector<Axis> axes_over(const Shape& shape, std::string_view prefix);
Index variables_of(const std::vector<Axis>& axes);
Shape extents_of(const std::vector<Axis>& axes);

/// Where a product reads its left or its right operand, for the `reduced` term of the result at
/// `kept`.
Index product_operand_index(const Node& product, int batch_rank, const Index& kept,
                            const Index& reduced, int operand);
Index absorbed_operand_index(const Stage& stage, int operand);

/// An index of `value`'s node, such as a view's, at one position of `value`.
Sym at_position(const Sym& x, Value value, const Index& position);

/// The results that an If or a While makes by updating an operand in place, each with the position
/// of that operand. An If has it once for each arm.
using UpdatedOperands = std::unordered_map<Value, std::vector<int>>;

/// Decides which values exist in memory, and which are computed where they are used.
Stages fuse(const Graph& graph, const KindOf& kind_of, const UpdatedOperands& updated,
            bool is_for_cpu);

}  // namespace ingot::plan
