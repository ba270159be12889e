// A filter that reaches far beside a small image, as a dilated one may, mostly multiplies padding.
// Such a convolution is a sum of one matmul for each tap, over just the pixels that the tap meets.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/weights/known_weights.hpp"

namespace ingot {
namespace {

/// The taps go apart if they then do at most this share of the work, or the second where
/// Winograd's method would save work too.
constexpr double kMostLiveShare = 0.75;
constexpr double kMostLiveShareBesideTiles = 0.4;
/// Each tap has a kernel, and a pass over the result, which its own work must outweigh.
constexpr int64_t kMostTapsApart = 9;
constexpr int64_t kFewestChannelsApart = 64;

/// Along one axis, the results for which a tap meets the image.
struct Reach {
  Sym first_result;
  Sym count;
  Sym first_pixel;
};

Reach reach_of(const WindowAxis& axis, int64_t tap, const Sym& pixels, const Sym& results) {
  const Sym offset = tap * axis.dilation - axis.pad_before;
  const Sym first = max(ceil_div(-offset, axis.stride), 0);
  const Sym end = min(ceil_div(pixels - offset, axis.stride), results);
  return {first, max(end - first, 0), first * axis.stride + offset};
}

class PaddedConvolution {
 public:
  PaddedConvolution(const Node& node, const Values& in)
      : meaning_(*node.as<composites::Convolution>()),
        image_(in[0]),
        weights_(in[1]),
        shape_(node.types[0].shape) {
    for (int axis = 2; const WindowAxis& along : meaning_.window) {
      reaches_.push_back(transformed(sequence(0, along.size.constant_term()), [&](int tap) {
        return reach_of(along, tap, image_.dim(axis), shape_[axis]);
      }));
      ++axis;
    }
  }

  /// The share of the products that meet the image.
  double live_share() const {
    double share = 1;
    for (int axis = 2; const std::vector<Reach>& taps : reaches_) {
      double live = 0;
      for (const Reach& tap : taps) live += estimate_for_image(tap.count);
      share *= live / taps.size() / std::max<int64_t>(estimate_for_image(shape_[axis++]), 1);
    }
    return share;
  }

  bool can_go_apart() const {
    return meaning_.groups == 1 && provably_le(kFewestChannelsApart, weights_.dim(1)) &&
           provably_le(product(taps()), kMostTapsApart);
  }

  std::optional<Value> tap_by_tap() const {
    Value total;
    for (int64_t flat = 0; flat < product(taps()).constant_term(); ++flat) {
      const Value y = one_tap(delinearize(flat, taps()));
      if (y) total = total ? total + y : y;
    }
    return total ? std::optional(total) : std::nullopt;
  }

  /// The same convolution without the outer taps that never meet the image, if there are any.
  std::optional<Value> trimmed() const {
    Window window = meaning_.window;
    Value weights = weights_;
    for (size_t axis = 0; axis < window.size(); ++axis) {
      const std::vector<Reach>& taps = reaches_[axis];
      const auto is_live = [](const Reach& x) { return x.count != 0; };
      const int64_t before = std::ranges::find_if(taps, is_live) - taps.begin();
      const int64_t after = std::find_if(taps.rbegin(), taps.rend(), is_live) - taps.rbegin();
      if (before == std::ssize(taps)) return std::nullopt;
      WindowAxis& along = window[axis];
      along.size += -before - after;
      along.pad_before += -before * along.dilation;
      along.pad_after += -after * along.dilation;
      if (!provably_le(0, min(along.pad_before, along.pad_after))) return std::nullopt;
      weights = slice(weights, 2 + axis, before, along.size);
    }
    if (weights == weights_) return std::nullopt;
    return convolution(image_, weights, window, meaning_.groups);
  }

 private:
  Shape taps() const { return part(weights_.shape(), 2); }

  /// Null if it never meets the image.
  Value one_tap(const Index& tap) const {
    Value pixels = image_;
    Value weights = weights_;
    Shape before(2);
    Shape after(2);
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      const Reach& reach = reaches_[axis][tap[axis].constant_term()];
      if (reach.count == 0) return {};
      pixels =
          slice(pixels, 2 + axis, reach.first_pixel, reach.count, meaning_.window[axis].stride);
      weights = slice(weights, 2 + axis, tap[axis], 1);
      before.push_back(reach.first_result);
      after.push_back(shape_[2 + axis] - reach.first_result - reach.count);
    }
    const Value y =
        contract(move_axis(pixels, 1, -1),
                 transpose(squeeze(weights, sequence(2, weights.rank())), {1, 0}), 0, 1);
    return pad(move_axis(y, -1, 1), before, after, Scalar(DType::F32, 0));
  }

  const composites::Convolution& meaning_;
  Value image_;
  Value weights_;
  Shape shape_;
  /// For each axis, of each tap.
  std::vector<std::vector<Reach>> reaches_;
};

/// An infinite weight makes NaN even of padding.
bool are_finite(Value weights) {
  const Tensor known = read_weights(weights);
  return std::ranges::all_of(known.elements<float>(), [](float x) { return std::isfinite(x); });
}

}  // namespace

std::unique_ptr<Graph> skip_padded_taps(const Graph& graph, const WinogradTile& tile) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (!node.as<composites::Convolution>() || !are_plain_weights(in[1])) return std::nullopt;
    const PaddedConvolution padded(node, in);
    const double share = padded.live_share();
    if (share > kMostLiveShare || !are_finite(in[1])) return std::nullopt;
    const bool goes_apart =
        padded.can_go_apart() && (share <= kMostLiveShareBesideTiles || tile(node) == 1);
    const std::optional<Value> result = goes_apart ? padded.tap_by_tap() : padded.trimmed();
    if (!result) return std::nullopt;
    return Values{view(*result, node.types[0].shape, [](const Index& i) { return i; })};
  });
}

}  // namespace ingot
