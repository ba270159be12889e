// The rewrites that only GPUs need.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.hpp"

namespace ingot {

/// Widens each attention's ranges of keys to all of them, if its queries, keys or values hold a
/// huge number, an infinity or NaN. One pass over those costs less than a check in each block.
std::unique_ptr<Graph> guard_key_ranges(const Graph& graph);

/// Cuts the keys of a paged attention, or of one with few queries, into parts, until there are
/// about so many heads.
std::unique_ptr<Graph> split_keys(const Graph& graph, int enough_heads);

/// Cuts reductions that would occupy fewer than so many blocks into two in a row.
std::unique_ptr<Graph> split_rows(const Graph& graph, int enough_blocks);

/// The same for scans.
std::unique_ptr<Graph> split_scans(const Graph& graph, int enough_blocks);
/// The same for sorts, whose parts are then merged.
std::unique_ptr<Graph> split_sorts(const Graph& graph, int enough_blocks);

/// Sorts the updates of a scatter that would occupy fewer than so many threads by their targets.
std::unique_ptr<Graph> sort_updates(const Graph& graph, int enough_threads);

/// How long a tiled product takes if its depth is cut into so many parts.
using CostOfParts = std::function<double(const Node& product, int parts)>;
/// Cuts the depth of products whose results are too few to keep a GPU busy.
std::unique_ptr<Graph> split_depths(const Graph& graph, const CostOfParts& cost);

/// Stores the operands of tiled products and of attention so that each 16 bytes of a tile are one
/// aligned copy. Attention on halves gets them as they are. If it `rounds_to_tf32`, operands of
/// float32 are rounded to the 10 bits that tensor cores read.
std::unique_ptr<Graph> lay_out_tiles(const Graph& graph, bool rounds_to_tf32);

}  // namespace ingot
