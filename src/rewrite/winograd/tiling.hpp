// How Winograd's method cuts a convolution into tiles.
#pragma once

#include <functional>
#include <vector>

#include "ops/composites.hpp"

namespace ingot::winograd {

/// Along one axis, a tile gives `results` results of `piece` taps each from `places()` products.
/// A longer filter is cut into pieces as long as a tile, so that the next piece can reuse the next
/// tile's transform. An axis that isn't transformed has tiles of one result, and pieces of one tap.
struct TiledAxis {
  WindowAxis window;
  int results = 1;
  int piece = 1;

  int taps() const { return window.size.constant_term(); }
  int places() const { return results + piece - 1; }
  /// A strided convolution is a sum of this many plain ones, which take turns at the taps and at
  /// the pixels.
  int64_t strands() const { return results == 1 ? 1 : window.stride; }
  int taps_in_strand() const { return (taps() + strands() - 1) / strands(); }
  /// The strands take turns at the pieces too.
  int pieces() const { return (taps_in_strand() + piece - 1) / piece * strands(); }
  /// The tap that is at a position of a piece. It may lie beyond the last.
  Sym tap(const Sym& nth_piece, const Sym& position) const {
    return (nth_piece / strands() * piece + position) * strands() + nth_piece % strands();
  }
  /// A dilated convolution is this many plain ones, whose results take turns.
  int64_t phases() const { return results == 1 ? 1 : window.dilation; }
  /// The tile whose transformed pixels a piece of the filter multiplies.
  Sym source(const Sym& tile, const Sym& nth_piece) const {
    return tile * (window.stride / strands()) +
           nth_piece / strands() * (window.dilation / phases());
  }
  /// The pixel at a place of such a tile, in one phase or strand.
  Sym source_pixel(const Sym& tile, const Sym& phase, const Sym& place) const {
    return (tile * results + place) * phases() * strands() + phase - window.pad_before;
  }
  /// The position of one of a tile's results.
  Sym position(const Sym& tile, const Sym& phase, const Sym& result) const {
    return (tile * results + result) * phases() + phase;
  }
  /// The pixel that one of a tile's results multiplies with a tap.
  Sym pixel(const Sym& tile, const Sym& phase, const Sym& result, const Sym& tap) const {
    return position(tile, phase, result) * window.stride + tap * window.dilation -
           window.pad_before;
  }
};

/// Whether tiles along an axis would save products.
bool can_transform(const WindowAxis& axis);

/// Tensors of tiles start with the batch, and then have a tile and a phase for each axis.
struct Tiling {
  /// Transforms up to two axes, with tiles of at most `side` results along each.
  Tiling(const Window& window, Shape result, int side);

  /// One property of each axis.
  template <typename Property>
  Shape each(Property property) const {
    Shape found;
    for (const TiledAxis& axis : axes) found.emplace_back(std::invoke(property, axis));
    return found;
  }

  /// The leading axes of a tensor of tiles.
  Shape tiles() const;
  /// The same with the further tiles that later pieces read, and with strands for phases.
  Shape source_tiles() const;
  /// The batch, and `along(axis, tile, phase)` for each axis, for an index of a tensor of tiles.
  Index locate(const Index& i,
               const std::function<Sym(int axis, const Sym& tile, const Sym& phase)>& along) const;

  std::vector<TiledAxis> axes;
  /// The convolution's shape.
  Shape result;
};

/// [tiles..., reach..., any further axes]: the first pixels that each tile reads along each axis,
/// and zeros outside the image. `pixels` has the batch and the image's axes first.
Value pixels_of_tiles(Value pixels, const Tiling& tiling, const Shape& reach);

}  // namespace ingot::winograd
