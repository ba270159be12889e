// Where Winograd's method would give a worse answer than the direct convolution.
//
// It mixes all the pixels of a tile into each result, and counts on those outside a result's window
// to cancel. They do so only up to rounding, and a NaN or an infinity doesn't at all.
#pragma once

#include "rewrite/winograd/tiling.hpp"

namespace ingot::winograd {

/// Whether these weights, [outputs, channels, taps...], were made to give exact results or to
/// ignore some inputs exactly, as those of a box filter, an edge detector or a causal convolution
/// are.
bool expects_exact_results(const Tensor& weights);

/// Channels may be in different units, which their weights then make up for. These factors, from 1
/// up, put them into one.
Tensor channel_scales(const Tensor& weights);

/// What the check of the tiles needs to know of the weights.
struct FilterRisk {
  Value channel_scales;
  /// A bool of rank 0 that puts every tile at risk. It may be absent.
  Value expects_exact_results;
};

/// Computes the two functions above in the graph, for weights whose values come later.
FilterRisk risk_of(Value weights);

/// A bool for each tile: whether its pixels are not finite, could overflow, or dwarf all those in
/// one of its windows. `pixels` has its channels last.
Value tiles_at_risk(Value pixels, const FilterRisk& filters, Tiling tiling);

/// The largest magnitude among `x` times `factors`, or NaN if there is one.
Value largest_magnitude(const Values& x, const std::vector<double>& factors);

/// A bool for each filter of the weights' gradient, [outputs, taps..., channels]: whether the sums
/// that it was mixed from are not finite, could overflow, or dwarf all its results for one tap.
/// `largest_sums` are [outputs, ...], in the units of the results.
Value filters_at_risk(Value gradient, Value largest_sums);

}  // namespace ingot::winograd
