// The shape of a matmul's register tile.
#pragma once

#include "graph/graph.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// The most rows that a tile of this many vectors of columns can keep in registers.
int tallest_tile(const Core& core, int vectors);

/// The same for a paired contraction, which holds three rows of the panel at once.
int tallest_paired_tile(const Core& core, int vectors);

/// On a Zen 5, 10 rows of these are a twentieth faster than 6 rows of three.
inline constexpr int kVectorsInPairedTile = 2;

/// The columns of the tile that computes a product of this size soonest.
int choose_panel_width(const Core& core, const Node& contraction, const Sym& rows,
                       const Sym& columns);

/// Whether a product fills enough of the core's matrix unit to be faster there.
bool suits_matrix_unit(const Core& core, const Node& contraction, const Sym& rows,
                       const Sym& columns);

/// The float32 terms of a sum whose panel of a usual width takes a fair share of the cache.
int64_t longest_sum_in_cache(const Core& core);

}  // namespace ingot::schedule
