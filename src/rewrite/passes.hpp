// The rewrites. Each returns a graph that computes the same outputs.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.hpp"

namespace ingot {

/// Chooses the side of the tiles for a 3x3 convolution with this result and so many input channels:
/// 2 or 4, or 1 to leave it direct.
using WinogradTile = std::function<int(const Shape& result, const Sym& channels)>;
/// The choice by a model of the cost on a core whose vectors have so many lanes.
int choose_winograd_tile(int lanes, const Shape& result, const Sym& channels);

/// Computes 3x3 convolutions with fewer products. This rounds differently, and an infinity or a NaN
/// in the image can make a whole tile NaN.
std::unique_ptr<Graph> use_winograd(const Graph& graph, const WinogradTile& tile);

/// Replaces each composite with its decomposition.
std::unique_ptr<Graph> inline_composites(const Graph& graph);

/// Computes what depends on no input, unless that would take far more room or time than the
/// constants it comes from suggest. Views stay views.
std::unique_ptr<Graph> fold_constants(const Graph& graph);

/// Chooses how many columns a register tile has, for a product of this size.
using PanelWidth = std::function<int(DType dtype, const Sym& rows, const Sym& columns)>;

/// Stores the right operand of each contraction in the order in which its kernel will read it.
/// Constant folding then does this at compile time for weights.
std::unique_ptr<Graph> pack_operands(const Graph& graph, const PanelWidth& panel_width);

}  // namespace ingot
