// An image's axis is read in windows if its index is stride * m + dilation * k + offset.
#include "base/vectors.hpp"
#include "ops/composites.hpp"
#include "ops/nest/products.hpp"

namespace ingot {
namespace {

/// The element of `source` at `index`, or 0 outside it if it `is_padded`.
struct Read {
  Value source;
  Index index;
  bool is_padded;
};

std::optional<Read> read_of(Value x) {
  const auto pads_with_zeros = [](const prim::View* view) {
    return view && view->fill && view->fill->to_double() == 0;
  };
  const auto* outer = x.node().as<prim::View>();
  if (!outer || (outer->fill && !pads_with_zeros(outer))) return std::nullopt;
  const Value source = x.node().operands[0];
  const auto* inner = source.node().as<prim::View>();
  if (outer->fill || !pads_with_zeros(inner))
    return Read{source, outer->index, outer->fill.has_value()};
  return Read{source.node().operands[0],
              substitute(inner->index, bind_all(index_variables(source.shape()), outer->index)),
              true};
}

/// One spatial axis of the convolution.
struct Slide {
  /// The loops over the positions and over a window, or -1 if a window is one element.
  int m;
  int k = -1;
  /// The image is `length` elements from `start`, along this axis of the source.
  int axis = -1;
  Sym start = 0;
  Sym length;
  WindowAxis window{1};
};

std::optional<Slide> slide_along(const NestedProduct& product, const Read& read, int axis) {
  const Index counters = index_variables(product.lhs.shape());
  const auto moves = [&](int loop) {
    return std::ranges::count_if(
               read.index, [&](const Sym& x) { return depends_on(x, counters[loop]); }) == 1 &&
           depends_on(read.index[axis], counters[loop]);
  };
  const auto m = std::ranges::find_if(product.m, moves);
  const auto k = std::ranges::find_if(product.k, moves);
  if (m == product.m.end() || k == product.k.end() || !product.extent(*k).is_constant())
    return std::nullopt;
  const auto step = [&](int loop) {
    return slope(read.index[axis], counters[loop]).value_or(0).constant().value_or(0);
  };
  WindowAxis window{product.extent(*k), step(*m), step(*k)};
  const Sym offset =
      read.index[axis] - window.stride * counters[*m] - window.dilation * counters[*k];
  if (window.stride < 1 || window.dilation < 1 || !offset.is_constant()) return std::nullopt;

  const Sym& size = read.source.dim(axis);
  const Sym end = offset + window.stride * (product.extent(*m) - 1) + window.span();
  window.pad_before = read.is_padded ? max(-offset, 0) : 0;
  window.pad_after = read.is_padded ? max(end - size, 0) : 0;
  const Sym start = offset + window.pad_before;
  // A whole image needs no copy, and the rest of it may be too short for one more window.
  const bool is_whole = read.is_padded
                            ? provably_lt(size, end + window.stride)
                            : provably_le(end, size) && provably_lt(size, end + window.stride);
  const Sym length = (is_whole ? size : end - window.pad_after) - start;
  if (read.is_padded && !provably_le(0, length)) return std::nullopt;
  return Slide{*m, *k, axis, start, length, window};
}

}  // namespace

std::optional<Value> as_convolution(const NestedProduct& product) {
  const std::optional<Read> read = read_of(product.lhs);
  const std::optional<int64_t> groups = ingot::product(product.extents(product.batch)).constant();
  if (!read || !groups || !is_float(product.lhs.dtype())) return std::nullopt;
  std::vector<Slide> slides;
  Axes images = product.m;
  Axes channels = product.k;
  for (int axis = 0; axis < read->source.rank(); ++axis) {
    const std::optional<Slide> slide = slide_along(product, *read, axis);
    if (!slide) continue;
    slides.push_back(*slide);
    std::erase(images, slide->m);
    std::erase(channels, slide->k);
  }
  if (slides.empty()) return std::nullopt;
  // Only the outermost loop counts images. Any other is along an axis whose windows are one wide.
  const size_t image_loops = !images.empty() && images[0] == product.m[0] ? 1 : 0;
  for (const int loop : part(images, image_loops))
    slides.push_back({.m = loop, .length = product.extent(loop)});
  images.resize(image_loops);
  std::ranges::sort(slides, {}, &Slide::m);

  const Axes all_channels = joined(product.batch, channels);
  const auto count = [&](const Axes& loops) { return ingot::product(product.extents(loops)); };
  const Index counters = index_variables(product.lhs.shape());
  const Value image = view(
      read->source,
      joined(Shape{count(images), count(all_channels)},
             transformed(slides, std::mem_fn(&Slide::length))),
      [&](const Index& i) {
        Bindings bindings = joined(bind_all(picked(counters, images), part(i, 0, images.size())),
                                   bind_all(picked(counters, all_channels),
                                            delinearize(i[1], product.extents(all_channels))));
        for (size_t own = 2; const Slide& x : slides)
          bindings.emplace_back(counters[x.m], i[own++]);
        Index index = substitute(read->index, bindings);
        for (size_t own = 2; const Slide& x : slides) {
          if (x.axis >= 0) index[x.axis] = x.start + i[own];
          ++own;
        }
        return index;
      },
      read->is_padded ? std::optional(Scalar(product.lhs.dtype(), 0)) : std::nullopt);

  const Axes filters = joined(product.batch, product.n);
  const Window window = transformed(slides, std::mem_fn(&Slide::window));
  Axes taps = transformed(slides, std::mem_fn(&Slide::k));
  std::erase(taps, -1);
  const Value weights = reshape(only_axes(product.rhs, joined(filters, channels, taps)),
                                joined(Shape{count(filters), count(channels)},
                                       transformed(window, std::mem_fn(&WindowAxis::size))));
  const Axes order = joined(images, filters, transformed(slides, std::mem_fn(&Slide::m)));
  return product.in_nest(
      reshape(convolution(image, weights, window, *groups), product.extents(order)), order);
}

}  // namespace ingot
