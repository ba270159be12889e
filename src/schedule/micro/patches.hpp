#pragma once

#include "schedule/work.hpp"

namespace ingot::schedule {

struct SmallPanel {
  int width;
  int depth;
  /// Its bytes lie as the pairs of a loops::PanelProduct.
  bool takes_pairs = false;
};

SmallPanel choose_small_panel(const Core& core, const Node& contraction, const Sym& rows,
                              const Sym& columns);

/// Matmul and convolution through im2col, a row or a few at a time.
Work schedule_patches(const Job& job);

}  // namespace ingot::schedule
