// A tile is a few neighbouring results along one axis, times a vector along the innermost. Its
// windows overlap, so the tile loads each input and each weight once for all of them.
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "schedule/cpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;

/// Enough independent accumulators to keep two multiply-add units busy.
constexpr int64_t kWidestTile = 8;
/// A small core has registers for no more sums beside a row of weights, an input and a product.
constexpr int64_t kWidestSmallTile = 6;
constexpr int64_t kWidestSmallTileOfVectors = 3;
constexpr int64_t kMostFlatRows = 3;
/// With an unknown extent, the last tile overlaps the one before, so they should be small.
constexpr int64_t kDynamicTile = 4;
constexpr int64_t kMostUnrolledTaps = 7;
/// A reduction with so many terms and no padding is taken for one whose windows don't overlap.
constexpr int64_t kFewestTermsOfColumn = 32;
/// The code for a whole tile stays below about this many instructions.
constexpr int64_t kMostInstructions = 600;

/// Then a tile would share no loads, and read memory in short pieces from many places.
bool reduces_columns(const Job& job, const Axis& along) {
  return job.stage.fold() && !job.core.is_microcontroller() &&
         job.formulas.update.tests().empty() &&
         estimate(product(extents_of(job.order.reduction))) >= kFewestTermsOfColumn &&
         estimate(along.extent) >= kDynamicTile * job.lanes();
}

int64_t widest_tile(const Job& job) {
  if (!job.core.is_microcontroller()) return kWidestTile;
  return job.lanes() > 1 ? kWidestSmallTileOfVectors : kWidestSmallTile;
}

class WindowSchedule {
 public:
  explicit WindowSchedule(const Job& job)
      : f_(job.formulas),
        outer_(coalesce(job.order.axes, joined(f_.update.expressions(), f_.finish.expressions()))),
        along_(take_innermost(outer_)),
        across_(reduces_columns(job, along_) ? Axis{0, 1} : take_innermost(outer_)),
        looped_(job.order.reduction),
        lanes_(job.lanes()),
        is_small_(job.core.is_microcontroller()) {
    if (!looped_.empty() &&
        looped_.back().extent.constant().value_or(INT64_MAX) <= kMostUnrolledTaps) {
      unrolled_ = take_innermost(looped_);
    }
    const int64_t instructions = taps() * f_.update.cost() + f_.finish.cost();
    const int64_t widest = std::max<int64_t>(
        std::min(kMostInstructions / instructions, widest_tile(job) / std::ssize(f_.identity)), 1);
    const auto extent = across_.extent.constant();
    width_ = extent ? *ceil_div(*extent, ceil_div(*extent, widest)).constant()
                    : std::min(widest, kDynamicTile);
    // With no axis to tile across, longer vectors give the independent accumulators.
    if (is_cut() && widest >= kDynamicTile && !is_small_) lanes_ *= kDynamicTile;
  }

  /// Each unit is a tile's width of results, all along the innermost axis, or one vector of it.
  Shape units() const {
    return joined(extents_of(outer_),
                  Shape{tile_count(), is_cut() ? ceil_div(along_.extent, lanes_) : 1});
  }

  Sym unit_cost(const Job& job) const {
    return ceil_div(is_cut() ? lanes_ : along_.extent, job.lanes()) * width_ *
           (product(extents_of(job.order.reduction)) * f_.update.cost() + f_.finish.cost());
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point point = enclosing.with(outer_, digits);
    const Sym& tile = digits[outer_.size()];
    const auto emit_tiles = [&](const Sym& first, int width) {
      tiles(b, point, digits.back() * lanes_, first, width);
    };
    across_.extent.is_constant() ? peel_borders(b, point, tile, emit_tiles)
                                 : test_borders(b, point, tile, emit_tiles);
  }

 private:
  using EmitTiles = std::function<void(const Sym& first, int width)>;

  Sym tile_count() const {
    const Sym& extent = across_.extent;
    return extent.is_constant() ? ceil_div(extent, width_) : max(extent / width_, min(extent, 1));
  }
  int taps() const { return unrolled_.extent.constant_term(); }
  /// On a small core, a loop over a short window's rows would cost as much as they do.
  bool is_flat() const {
    return is_small_ && looped_.size() == 1 &&
           looped_[0].extent.constant().value_or(INT64_MAX) <= kMostFlatRows;
  }
  bool is_cut() const { return across_.extent == 1; }

  /// The first and the last tile get code of their own, where their padding is known.
  void peel_borders(Builder& b, const Point& point, const Sym& tile,
                    const EmitTiles& emit_tiles) const {
    const int64_t extent = across_.extent.constant_term();
    const int64_t count = (extent + width_ - 1) / width_;
    const bool padded = std::ranges::any_of(
        f_.update.tests(), [&](const Sym& x) { return depends_on(x, across_.variable); });
    const int64_t begin = padded && count > 1 ? 1 : 0;
    const int64_t end = padded || extent % width_ != 0 ? count - 1 : count;
    const auto border = [&] {
      b.branch(
          b.test(tile - begin),
          [&] { emit_tiles((count - 1) * width_, extent - (count - 1) * width_); },
          [&] { emit_tiles(0, width_); });
    };
    if (begin == end) return border();
    const auto middle = [&] {
      const Sym first = (b.let("tile", tile - begin, end - begin) + begin) * width_;
      // A small core's tiles are so narrow that the padding may reach past the first and the last.
      specialize(b, is_small_ ? tests_across(point, first) : std::vector<Sym>(),
                 [&] { emit_tiles(first, width_); });
    };
    b.branch({tile - begin, end - 1 - tile}, middle, border);
  }

  /// They hold if neither end of a whole tile reads padding.
  std::vector<Sym> tests_across(const Point& point, const Sym& first) const {
    std::vector<Sym> tests = f_.update.tests();
    std::erase_if(tests, [&](const Sym& x) {
      return !depends_on(x, across_.variable) || depends_on(x, along_.variable);
    });
    const std::vector<Axis> window = joined(looped_, std::array{unrolled_});
    const Index last = transformed(window, [](const Axis& x) { return x.extent - 1; });
    return joined(
        substitute(tests, point.with(across_, first).bindings()),
        substitute(tests, point.with(across_, first + width_ - 1).with(window, last).bindings()));
  }

  /// The last unit also takes what is left over, in a tile that ends at the border.
  void test_borders(Builder& b, const Point& point, const Sym& unit,
                    const EmitTiles& emit_tiles) const {
    const Sym& extent = across_.extent;
    const auto whole_tile = [&](const Sym& i) {
      const Sym first =
          b.let("first", min((unit + i) * width_, extent - width_), extent - width_ + 1);
      std::vector<Sym> clear;
      for (const Sym& position : {first, first + width_ - 1}) {
        for (const int tap : {0, taps() - 1}) {
          clear = joined(
              clear, tests_outside(f_.update, point.with(across_, position).with(unrolled_, tap),
                                   joined(looped_, std::array{along_})));
        }
      }
      specialize(b, clear, [&] { emit_tiles(first, width_); });
    };
    const Sym is_last = max(unit + 2 - extent / width_, 0);
    b.branch(
        b.test(extent - width_),
        [&] { b.loop("tile", 1 + min(is_last, extent % width_), whole_tile); },
        [&] { b.loop("result", extent, [&](const Sym& i) { emit_tiles(i, 1); }); });
  }

  void tiles(Builder& b, const Point& point, const Sym& start, const Sym& first, int width) const {
    const auto cover = [&](const Sym& length) {
      for_each_vector(b, length, lanes_, [&](const Sym& offset, const Lanes& lanes) {
        tile(b, point.with(along_, start + offset + lanes.index), lanes, first, width);
      });
    };
    if (!is_cut()) return cover(along_.extent);
    b.branch(
        b.test(along_.extent - start - lanes_), [&] { cover(lanes_); },
        [&] { cover(along_.extent % lanes_); });
  }

  /// Each result and tap of a tile's row. A small core takes those of one input together, so that
  /// it holds no other input meanwhile.
  std::vector<std::pair<int, int>> terms_of_row(int width) const {
    std::vector<std::pair<int, int>> terms;
    for (int i = 0; i < width * taps(); ++i) terms.emplace_back(i / taps(), i % taps());
    for (const loops::Address& address : f_.update.addresses()) {
      const auto step = [&](const Axis& axis) {
        return slope(address.offset, axis.variable).value_or(0).constant().value_or(0);
      };
      if (!is_small_ || step(across_) <= 0 || step(unrolled_) <= 0) continue;
      std::ranges::stable_sort(terms, {}, [&](const auto& term) {
        return term.first * step(across_) + term.second * step(unrolled_);
      });
    }
    return terms;
  }

  void tile(Builder& b, const Point& corner, const Lanes& lanes, const Sym& first,
            int width) const {
    const auto results = transformed(
        sequence(0, width), [&](int) { return Accumulators(b, f_.identity, lanes.count()); });
    const LongSums sums = long_sums(b, f_, results, product(extents_of(looped_)) * taps());
    const std::vector<std::pair<int, int>> terms = terms_of_row(width);
    const auto add_row = [&](const Point& point, bool starts) {
      sums.make_room(taps());
      specialize(b, tests_outside(f_.update, point, {along_, across_, unrolled_}), [&] {
        std::vector<loops::Registers> values(width);
        for (const auto [i, tap] : terms) {
          if (tap == 0) values[i] = starts ? identity(b, lanes) : results[i].get();
          values[i] = instantiate(b, f_.update,
                                  point.with(across_, first + i).with(unrolled_, tap).bindings(),
                                  lanes, values[i]);
          if (tap == taps() - 1) results[i].set(values[i]);
        }
      });
    };
    for (int row = 0; is_flat() && row < looped_[0].extent.constant_term(); ++row)
      add_row(corner.with(looped_[0], row), row == 0);
    if (!is_flat()) for_each_point(b, looped_, corner, [&](const Point& x) { add_row(x, false); });
    sums.finish();
    const auto instances = transformed(sequence(0, width), [&](int i) {
      return loops::Instance{corner.with(across_, first + i).bindings(), results[i].get()};
    });
    if (!is_small_) return instantiate_interleaved(b, f_.finish, instances, lanes);
    // A small core has no registers for the steps of several at once.
    for (const loops::Instance& x : instances)
      instantiate(b, f_.finish, x.bindings, lanes, x.parameters);
  }

  loops::Registers identity(Builder& b, const Lanes& lanes) const {
    return transformed(f_.identity,
                       [&](Scalar x) { return b.broadcast(loops::hold(b, x), lanes.count()); });
  }

  const Formulas& f_;
  std::vector<Axis> outer_;
  Axis along_;
  Axis across_;
  /// The reduction's axes.
  std::vector<Axis> looped_;
  Axis unrolled_{0, 1};
  int lanes_;
  bool is_small_;
  int width_;
};

}  // namespace

Work schedule_window(const Job& job) {
  const WindowSchedule schedule(job);
  return {job.stage.anchor->as<prim::Contract>() ? "depthwise" : "window",
          product(schedule.units()), schedule.unit_cost(job),
          std::bind_front(&WindowSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
