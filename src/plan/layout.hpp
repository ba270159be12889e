// The order of tensors in memory, and of the loops that visit them.
#pragma once

#include "plan/stage.hpp"

namespace ingot::plan {

/// A matmul writes its columns innermost, which for a convolution means channels last. Any other
/// temporary follows the largest tensor that its stage reads, so layouts spread with no copies.
void choose_layouts(Stages& stages);

/// Puts a gap between the slices of a temporary if a stage works on many at once, as Winograd's
/// transforms do, and they would evict each other from the cache.
void stagger_slices(Stages& stages);

/// A stage's loops from the outermost to the innermost, without those of extent 1.
struct LoopOrder {
  std::vector<Axis> axes;
  std::vector<Axis> reduction;
  /// Whether the elements that are next to each other in memory are reduced together.
  bool reduces_rows = false;
};

/// If it `is_reproducible`, a reduction's order follows from its own extents, whatever the layouts.
LoopOrder loop_order(const Stage& stage, const std::vector<Storage>& storages,
                     bool is_reproducible);

}  // namespace ingot::plan
