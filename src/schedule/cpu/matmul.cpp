// out[b, m, n] = sum over k of lhs[b, m, k] * rhs[b, k, n], where b, m and k may each be several
// axes. A convolution's m runs over pixels and its k over the window and the channels, so it reads
// the image in place.
//
// A tile is a few rows of one panel of columns, summed over all of k in registers. A unit is a
// block of tiles of one panel: the panel stays in the cache while the block passes over it, and the
// block's rows stay there while the panels pass.
//
// If the right operand is not packed, each unit first copies its own panel to scratch memory, and
// fetches the next one's elements while it multiplies.
#include "base/vectors.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/tile.hpp"
#include "schedule/cpu/tile_epilogue.hpp"
#include "schedule/cpu/unpacked_operand.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;
using loops::Register;

constexpr int kUnrolledSteps = 4;
/// With more, overlapping windows share so many loads that the registers overflow.
constexpr int64_t kMostFullyUnrolledSteps = 8;
/// Below this, fetching a panel for each block costs more than keeping the rows in cache saves.
constexpr int64_t kFewestTilesInBlock = 8;
/// After a short sum, it pays to compute the epilogue straight from the registers, which takes a
/// copy of its instructions for each of them.
constexpr int64_t kLongestShortSum = 512;
constexpr int64_t kMostEpilogueInstructions = 800;
/// On a Zen 3, this makes one row a quarter faster with bfloat16 weights. 8 lines gain a tenth.
constexpr int64_t kLinesAhead = 64;
/// So many rows share the cost of copying a panel, though they then leave the second-level cache.
/// On a Zen 3, 64 rows reach 76 GFLOP/s, and 400 reach 92.
constexpr int64_t kRowsForCopiedPanel = 512;

int panel_width(const Job& job, const Sym& rows, const Sym& columns) {
  if (const int packed = job.stage.matmul()->packed()->width) return packed;
  const int usual = choose_panel_width(job.core, *job.stage.anchor, rows, columns);
  // Rows that come from further away suit a wide tile. On a Zen 3, 4x24 is up to a third faster
  // than 6x16 then.
  const int wide = (job.core.vector_registers < 32 ? 3 : 4) * job.lanes();
  return estimate(columns) >= 8 * wide ? std::max(usual, wide) : usual;
}

class MatmulSchedule {
 public:
  explicit MatmulSchedule(const Job& job)
      : f_(job.formulas),
        dtype_(f_.identity[0].dtype()),
        lanes_(job.lanes()),
        is_paired_(job.stage.matmul()->is_paired),
        is_virtual_(job.core.is_virtual),
        steps_in_round_(is_paired_ || is_virtual_ ? 1 : kUnrolledSteps),
        lhs_type_(job.stage.anchor->operands[0].dtype()),
        rhs_type_(job.stage.anchor->operands[1].dtype()),
        batch_(part(job.stage.axes, 0, job.stage.matmul()->batch_rank)),
        columns_(job.stage.axes.back()),
        row_count_(product(extents_of(row_axes(job)))),
        width_(panel_width(job, row_count_, columns_.extent)),
        tallest_((is_paired_ ? tallest_paired_tile : tallest_tile)(job.core, width_ / lanes_)),
        tiles_(ceil_div(row_count_, tallest_)),
        epilogue_(job, row_axes(job), tallest_, width_, is_float(dtype_)) {
    std::vector<Axis> reduction = job.stage.reduction;
    if (job.stage.matmul()->widens) group_ = take_innermost(reduction);
    if (is_paired_) triple_ = take_innermost(reduction);
    depth_ = product(extents_of(reduction));
    // The runs of a long sum end with its loops, which would otherwise depend on the layouts.
    split_reduction(reduction, !job.core.is_reproducible || !is_float(dtype_) ||
                                   provably_le(depth_, kLongestRunOfProducts));
    if (job.stage.matmul()->packed()->width == 0) {
      unpacked_.emplace(job);
      panel_ = job.scratch(dtype_, unpacked_->panel_size(width_));
    }
    choose_blocks(job);
  }

  std::string name() const {
    const std::string_view type = grouped() == 1             ? ""
                                  : lhs_type_ == DType::BF16 ? " bfloat16"
                                  : lhs_type_ == DType::I16  ? " int16"
                                                             : " int8";
    return fmt::format("matmul {}x{}{}{}", tallest_used(), width_, type,
                       is_paired_ ? " paired" : "");
  }

  Shape units() const {
    return joined(extents_of(batch_),
                  Shape{ceil_div(tiles_, tiles_in_block_), ceil_div(columns_.extent, width_)});
  }

  Sym unit_cost() const {
    return tiles_in_block_ * (depth_ * (is_paired_ ? 2 : 1) + f_.finish.cost()) *
           (tallest_used() * width_ / lanes_);
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point point = enclosing.with(batch_, digits);
    const Sym first_tile = digits[batch_.size()] * tiles_in_block_;
    const Sym first_column = digits.back() * width_;
    const loops::BufferId sums =
        b.add_buffer({loops::Buffer::Space::Local, dtype_, tallest_ * width_});
    if (unpacked_) unpacked_->copy_panel(b, point, first_column, width_, panel_);

    b.loop("tile", min(tiles_in_block_, tiles_ - first_tile), [&](const Sym& in_block) {
      // The rows are spread evenly, since a short last tile would take nearly as long as a full
      // one.
      const Sym tile = first_tile + in_block;
      const Sym shortest = row_count_ / tiles_;
      const Sym taller_tiles = row_count_ % tiles_;
      const Sym first_row = b.let("row", tile * shortest + min(tile, taller_tiles), row_count_);
      const Sym height =
          b.let("height", shortest + min(max(taller_tiles - tile, 0), 1), tallest_ + 1);

      const Register is_whole = b.test(columns_.extent - first_column - width_);
      const std::function<void(int)> dispatch = [&](int rows) {
        const auto multiply_rows = [&] {
          const Tile tile{point, first_row, rows, first_column, in_block};
          const RegisterTile registers = multiply(b, tile);
          b.branch(
              is_whole & b.test(rows - shortest_finished_at_once()),
              [&] { finish_at_once(b, tile, registers); },
              [&] { spill(b, tile, registers, sums); });
        };
        if (rows == shortest.constant().value_or(1)) return multiply_rows();
        b.branch(b.test(height - rows), multiply_rows, [&] { dispatch(rows - 1); });
      };
      if (!spreads_prefetches()) epilogue_.prefetch(b, point, first_row, height, first_column);
      dispatch(tallest_used());
      b.branch(
          is_whole & b.test(height - shortest_finished_at_once()), [] {},
          [&] { epilogue_.finish(b, point, first_row, height, first_column, sums); });
    });
  }

 private:
  struct Tile {
    const Point& point;
    Sym first_row;
    int rows;
    Sym first_column;
    Sym in_block;
  };

  /// Elements in a cache line.
  static int line_of(DType type) { return loops::kBufferAlignment / size_of(type); }
  /// What a step takes of one row, or of one column once that is widened.
  int bytes_in_step() const { return in_step() * size_of(lhs_type_); }
  int tallest_used() const { return ceil_div(row_count_, tiles_).constant().value_or(tallest_); }

  /// Short innermost axes, such as those of a first layer's three channels, are unrolled whole.
  void split_reduction(std::vector<Axis> axes, bool may_coalesce) {
    std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
    looped_ =
        may_coalesce
            ? coalesce(axes, joined(f_.operands[0].expressions(), f_.operands[1].expressions()))
            : axes;
    while (!looped_.empty()) {
      const int64_t extent = looped_.back().extent.constant().value_or(INT32_MAX);
      const int64_t steps = extent * *product(extents_of(unrolled_)).constant();
      if (steps > kMostFullyUnrolledSteps) break;
      unrolled_.insert(unrolled_.begin(), take_innermost(looped_));
    }
  }

  void choose_blocks(const Job& job) {
    const int64_t budget = job.core.level2_cache_bytes / 2;
    const int64_t weight_bytes = estimate(depth_ * columns_.extent * bytes_in_step());
    prefetches_rows_ = estimate(row_count_ * depth_ * bytes_in_step()) > budget;
    if (unpacked_) return spread_tiles(kRowsForCopiedPanel / tallest_);
    if (weight_bytes <= budget / 4 && estimate(tiles_) >= 4 * kFewestTilesInBlock) {
      // All panels stay in the cache, so small blocks write the result nearly in order.
      tiles_in_block_ = kFewestTilesInBlock;
      return;
    }
    const int64_t batches = estimate(product(extents_of(batch_)));
    prefetches_panels_ = weight_bytes > budget / 8 / std::max<int64_t>(batches, 1);
    // Overlapping windows share their elements, so a row may bring fewer than it reads.
    const Shape& source = behind_views(job.stage.anchor->operands[0]).shape();
    const int64_t own_elements = estimate(
        min(product(source) / (product(extents_of(batch_)) * row_count_ * in_step()), depth_));
    const int64_t row_bytes = std::max<int64_t>(own_elements, 1) * bytes_in_step();
    spread_tiles(std::max(budget / (row_bytes * tallest_), kFewestTilesInBlock));
  }

  void spread_tiles(int64_t most_in_block) {
    tiles_in_block_ = max(ceil_div(tiles_, ceil_div(tiles_, most_in_block)), 1);
  }

  int vectors() const { return width_ / lanes_; }
  /// Elements of an operand in each lane.
  int grouped() const { return group_.extent.constant_term(); }
  /// Elements of a row in one step.
  int in_step() const { return grouped() * triple_.extent.constant_term(); }

  int shortest_finished_at_once() const {
    const bool pays = epilogue_.rows_together() == 1 && provably_le(depth_, kLongestShortSum) &&
                      f_.finish.cost() * tallest_used() * vectors() <= kMostEpilogueInstructions;
    return !pays ? tallest_ + 1 : row_count_.is_constant() ? 0 : tallest_;
  }

  RegisterTile multiply(Builder& b, const Tile& tile) const {
    RegisterTile sums(tile.rows, vectors(),
                      [&](int, int) { return b.broadcast(b.literal({dtype_, 0}), lanes_); });
    const auto operand = [&](int which, const Point& at, const Lanes& lanes) {
      const Point point = at.with(group_, lanes.index % grouped());
      return b.broadcast(instantiate(b, f_.operands[which], point.bindings(), lanes)[0],
                         lanes.count());
    };
    const auto lhs = [&](const Point& at, int row) {
      return operand(0, epilogue_.at_row(at, tile.first_row + row), Lanes::of(grouped()));
    };
    const auto rhs = [&](const Point& at, int v) {
      if (unpacked_) {
        const Sym k = substitute(joined(looped_, unrolled_)[0].variable, at.bindings());
        return b.load({panel_, k * width_ + v * lanes_}, {dtype_, lanes_});
      }
      const Lanes panel = Lanes::of(lanes_ * grouped());
      return operand(1, at.with(columns_, tile.first_column + v * lanes_ + panel.index / grouped()),
                     panel);
    };
    const auto in_each_lane =
        transformed(sequence(0, lanes_ * grouped()), [&](int i) { return i % grouped(); });
    const LongSums totals(b, sums.variables(), depth_,
                          kLongestRunOfProducts / (is_paired_ ? 2 : 1));
    for_each_step(b, tile, totals, [&](const Point& at) {
      if (!is_paired_) return sums.multiply_add(std::bind_front(lhs, at), std::bind_front(rhs, at));
      sums.multiply_add_paired(
          [&](int row, int place) {
            return b.shuffle(lhs(at.with(triple_, place), row), in_each_lane);
          },
          [&](int v, int place) { return rhs(at.with(triple_, place), v); });
    });
    totals.finish();
    return sums;
  }

  void finish_at_once(Builder& b, const Tile& tile, const RegisterTile& registers) const {
    for (int row = 0; row < tile.rows; ++row) {
      epilogue_.finish_row(b, epilogue_.at_row(tile.point, tile.first_row + row), tile.first_column,
                           [&](int v) { return registers.get(row, v); });
    }
  }

  /// Leaves the tile's sums in `sums`, so that one copy of the epilogue serves every height.
  void spill(Builder& b, const Tile& tile, const RegisterTile& registers,
             loops::BufferId sums) const {
    for (int i = 0; i < tile.rows * vectors(); ++i)
      b.store({sums, i * lanes_}, registers.get(i / vectors(), i % vectors()));
  }

  void for_each_step(Builder& b, const Tile& tile, const LongSums& totals,
                     const std::function<void(const Point&)>& step) const {
    std::vector<Axis> outer = looped_;
    if (!unrolled_.empty()) {
      const Shape extents = extents_of(unrolled_);
      return for_each_point(b, outer, tile.point, [&](const Point& point) {
        totals.make_room(product(extents));
        for (int i = 0; i < *product(extents).constant(); ++i)
          step(point.with(unrolled_, delinearize(i, extents)));
      });
    }
    const Axis inner = take_innermost(outer);
    for_each_point(b, outer, tile.point, [&](const Point& point) {
      totals.for_each_run(inner.extent, steps_in_round_, [&](const Sym& first, const Sym& count) {
        unrolled_loop(
            b, count, steps_in_round_, [&](const Sym& k) { step(point.with(inner, first + k)); },
            [&](const Sym& k) { prefetch_for_round(b, tile, point, inner, first + k); });
      });
    });
  }

  void prefetch_for_round(Builder& b, const Tile& tile, const Point& point, const Axis& inner,
                          const Sym& k) const {
    if (is_virtual_) return;
    if (unpacked_) {
      unpacked_->prefetch_panel(b, point, tile.first_column + width_, width_, tile.in_block,
                                tiles_in_block_, k, steps_in_round_);
    } else {
      prefetch_next_panel(b, tile, point.with(inner, k));
    }
    if (looped_.size() == 1) prefetch_next_rows(b, tile, inner, k);
    if (!spreads_prefetches()) return;
    const Sym row = k / steps_in_round_;
    b.branch(b.test(tile.rows - 1 - row), [&] {
      epilogue_.prefetch_row(b, epilogue_.at_row(tile.point, tile.first_row + row),
                             tile.first_column);
    });
  }

  /// The tiles of a block each fetch their share of the next panel, so memory never stands idle.
  void prefetch_next_panel(Builder& b, const Tile& tile, const Point& point) const {
    const std::vector<loops::Address> loads = f_.operands[1].addresses();
    if (!prefetches_panels_ || loads.empty()) return;
    const auto offset = [&](const Point& at, int panels_on = 0) {
      return substitute(loads[0].offset,
                        at.with(columns_, tile.first_column + panels_on * width_).bindings());
    };
    const int line = line_of(rhs_type_);
    const int in_round = steps_in_round_ * in_step();
    // Rows are spread evenly, so a tile of at most half the height is the only one.
    if (tiles_in_block_ == 1 || 2 * tile.rows <= tallest_) {
      // It streams its own panel. The hardware keeps up, unless the weights have to be widened.
      for (int i = 0; line > line_of(lhs_type_) && i < width_ * in_round; i += line)
        b.prefetch({loads[0].buffer, offset(point) + kLinesAhead * line + i}, /*is_imminent=*/true);
      return;
    }
    const Sym steps_done =
        tile.in_block * depth_ + (offset(point) - offset(tile.point)) / (width_ * in_step());
    const Sym share = b.let("share", ceil_div(width_, tiles_in_block_), width_ + 1);
    const auto fetch = [&](const Sym& nth) {
      b.prefetch(
          {loads[0].buffer, offset(tile.point, 1) + steps_done * share * in_step() + nth * line});
    };
    const Sym lines = ceil_div(share * in_round, line);
    if (!lines.is_constant()) return b.loop("line", lines, fetch);
    std::ranges::for_each(sequence(0, lines.constant_term()), fetch);
  }

  /// Each round fetches its share of the next tile's rows, which are too short for hardware to.
  void prefetch_next_rows(Builder& b, const Tile& tile, const Axis& depth, const Sym& step) const {
    const std::vector<loops::Address> loads = f_.operands[0].addresses();
    if (!prefetches_rows_ || loads.empty() || slope(loads[0].offset, depth.variable) != in_step())
      return;
    const auto start_of = [&](const Sym& row) {
      return substitute(loads[0].offset,
                        epilogue_.at_row(tile.point, tile.first_row + row).bindings());
    };
    if (start_of(1) - start_of(0) != depth_ * in_step()) return;
    for (int ahead = 0; ahead < tile.rows * steps_in_round_ * in_step();
         ahead += line_of(lhs_type_))
      b.prefetch({loads[0].buffer, start_of(tile.rows) + step * tile.rows * in_step() + ahead});
  }

  /// A core drops prefetches that come all at once, so each of the first rounds takes one row's.
  bool spreads_prefetches() const {
    return unrolled_.empty() && looped_.size() == 1 &&
           provably_le(2 * tallest_ * steps_in_round_, depth_);
  }

  const Formulas& f_;
  DType dtype_;
  int lanes_;
  bool is_paired_;
  bool is_virtual_;
  int steps_in_round_;
  DType lhs_type_;
  DType rhs_type_;
  std::vector<Axis> batch_;
  Axis columns_;
  /// The narrow numbers that are multiplied in one instruction.
  Axis group_{0, 1};
  Axis triple_{0, 1};
  std::vector<Axis> looped_;
  std::vector<Axis> unrolled_;
  Sym depth_;
  Sym row_count_;
  int width_;
  int tallest_;
  Sym tiles_;
  TileEpilogue epilogue_;
  Sym tiles_in_block_;
  std::optional<UnpackedOperand> unpacked_;
  /// The unit's copy of a panel of that.
  loops::BufferId panel_ = {};
  bool prefetches_panels_ = false;
  bool prefetches_rows_ = false;
};

}  // namespace

Work schedule_matmul(const Job& job) {
  const MatmulSchedule schedule(job);
  return {schedule.name(), product(schedule.units()), schedule.unit_cost(),
          std::bind_front(&MatmulSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
