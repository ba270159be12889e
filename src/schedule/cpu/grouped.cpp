// A product with weights in groups. Rows of floats are multiplied by the weights themselves, and
// rows of integers by their codes. Units are as a matmul's.
#include "base/vectors.hpp"
#include "schedule/cpu/grouped_integers.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/tile_epilogue.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;
using loops::Registers;

/// So many tiles share an unpacked panel, if there are as many, to pay for that.
constexpr int64_t kTilesSharingPanel = 32;
constexpr int kFewestTilesUnpackingCodes = 6;

class GroupedSchedule {
 public:
  explicit GroupedSchedule(const Job& job)
      : in_(job),
        width_(in_.product.panel_width),
        columns_(job.stage.axes.back().extent),
        depth_(in_.groups * in_.format.group_size),
        row_count_(product(extents_of(row_axes(job)))),
        height_(std::clamp<int64_t>(range(row_count_).high, 1, tallest())),
        tiles_(ceil_div(row_count_, height_)),
        epilogue_(job, row_axes(job), height_, width_) {
    const bool unpacks = has_float_rows() || is_worth_unpacking(in_);
    if (unpacks && range(row_count_).high >= std::max(fewest_unpacking(), 2) * height_)
      unpacked_ = job.scratch(in_.product.multiplied, depth_ * width_);
    const int64_t tile_bytes = depth_ * size_of(in_.product.multiplied) * height_;
    const int64_t most = std::max<int64_t>(job.core.level2_cache_bytes / 4 / tile_bytes,
                                           unpacked_ ? kTilesSharingPanel : 1);
    tiles_in_block_ = max(ceil_div(tiles_, ceil_div(tiles_, most)), 1);
  }

  std::string name() const {
    return fmt::format("grouped int{}{} {}x{}", in_.format.bits,
                       has_float_rows() ? " to float" : "", height_, width_);
  }
  Shape units() const { return {ceil_div(tiles_, tiles_in_block_), ceil_div(columns_, width_)}; }
  Sym unit_cost() const {
    return tiles_in_block_ *
           (depth_ * height_ * in_.vectors / (has_float_rows() ? 1 : kBytesInLane));
  }

  void emit(Builder& b, const Point& point, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Sym first_tile = digits[0] * tiles_in_block_;
    const Sym first_column = digits[1] * width_;
    const loops::BufferId sums =
        b.add_buffer({loops::Buffer::Space::Local, DType::F32, height_ * width_});
    const Sym spare_rows = row_count_ - (first_tile + fewest_unpacking()) * height_;
    if (unpacked_)
      b.branch(b.test(spare_rows), [&] { unpack({b, {}, point, first_column, {}, unpacked_}); });
    b.loop("tile", min(tiles_in_block_, tiles_ - first_tile), [&](const Sym& tile) {
      const Sym first_row = b.let("row", (first_tile + tile) * height_, row_count_);
      const Sym rows = b.let("height", min(row_count_ - first_row, height_), height_ + 1);
      const auto some_rows = [&](const Sym& first, int count) {
        const auto at = [&](int row) { return epilogue_.at_row(point, first_row + first + row); };
        return GroupedTile{b, transformed(sequence(0, count), at), point, first_column};
      };
      const auto whole_tile = [&](std::optional<loops::BufferId> unpacked) {
        GroupedTile own = some_rows(0, height_);
        if (range(tiles_).high > 1) own.in_block = tile;
        own.unpacked = unpacked;
        multiply(own, {sums, 0});
      };
      const auto whole_tile_either_way = [&] {
        if (!unpacked_ || fewest_unpacking() == 1) return whole_tile(unpacked_);
        b.branch(b.test(spare_rows), [&] { whole_tile(unpacked_); }, [&] { whole_tile({}); });
      };
      // Rows that are left over go as half a tile and then singly, as a token is decoded.
      const auto leftover_rows = [&] {
        const int half = height_ / 2;
        const bool has_half = half > 1 && !row_count_.is_constant() && !has_float_rows();
        const Sym done = has_half ? rows / half * half : 0;
        b.loop("half", done / std::max(half, 1), [&](const Sym& i) {
          multiply(some_rows(i * half, half), {sums, i * half * width_});
        });
        b.loop("row", rows - done, [&](const Sym& i) {
          multiply(some_rows(done + i, 1), {sums, (done + i) * width_});
        });
      };
      epilogue_.prefetch(b, point, first_row, rows, first_column);
      b.branch(b.test(rows - height_), whole_tile_either_way, leftover_rows);
      epilogue_.finish(b, point, first_row, rows, first_column, sums);
    });
  }

 private:
  /// The weights of one element k of a group, as a vector for each part of the panel.
  using WeightsAt = std::function<void(const Sym& k, const Sym& step, const Registers& weights)>;

  static std::vector<Axis> row_axes(const Job& job) {
    return part(job.stage.axes, 0, job.stage.axes.size() - 1);
  }

  bool has_float_rows() const { return in_.product.multiplied == DType::F32; }

  int tallest() const {
    return has_float_rows() ? std::clamp((in_.core.vector_registers - 1) / in_.vectors - 1, 1, 6)
                            : tallest_integer_tile(in_);
  }

  /// The tiles that it takes to repay unpacking a panel.
  int fewest_unpacking() const { return has_float_rows() ? 1 : kFewestTilesUnpackingCodes; }

  void multiply(const GroupedTile& tile, const loops::Address& result) const {
    Builder& b = tile.b;
    const RegisterTile totals(tile.rows.size(), in_.vectors, [&](int, int) {
      return b.broadcast(b.literal({DType::F32, 0}), in_.lanes);
    });
    has_float_rows() ? add_float_products(tile, totals) : add_integer_products(in_, tile, totals);
    for (int i = 0; const loops::Variable& total : totals.variables())
      b.store({result.buffer, result.offset + i++ * in_.lanes}, total.get());
  }

  /// Visits the weights of a group in the order of their bits. They come from the unpacked panel if
  /// `is_unpacked`, and are the same either way.
  void for_each_weight(const GroupedTile& tile, const Sym& group, bool is_unpacked,
                       const WeightsAt& visit) const {
    const BlockFormat& format = in_.format;
    Registers scales;
    Registers offsets;
    if (!is_unpacked) {
      in_.prefetch_ahead(tile, group);
      scales = in_.parameters(tile, kWeightScales, group);
      offsets = in_.parameters(tile, kWeightOffsets, group);
    }
    tile.b.loop("byte", in_.stride, [&](const Sym& byte) {
      for (int which = 0; which < format.codes_in_byte(); ++which) {
        const Sym step = group * format.group_size + byte * format.codes_in_byte() + which;
        const auto weights = [&](int v) {
          if (is_unpacked) return tile.b.load(in_panel(step, v), {DType::F32, in_.lanes});
          const Register codes = codes_in(format, which, [&](int64_t offset) {
            return cast(in_.codes(tile, group, byte + offset, 1, v), DType::I32);
          });
          return format.weight(cast(codes, DType::F32), scales[v], offsets[v]);
        };
        visit(which * in_.stride + byte, step, transformed(sequence(0, in_.vectors), weights));
      }
    });
  }

  loops::Address in_panel(const Sym& step, int vector) const {
    return {*unpacked_, step * width_ + vector * in_.lanes};
  }

  void unpack(const GroupedTile& panel) const {
    if (!has_float_rows()) return unpack_codes(in_, panel);
    panel.b.loop("group", in_.groups, [&](const Sym& group) {
      for_each_weight(panel, group, false, [&](const Sym&, const Sym& step, const Registers& all) {
        for (int v = 0; v < in_.vectors; ++v) panel.b.store(in_panel(step, v), all[v]);
      });
    });
  }

  void add_float_products(const GroupedTile& tile, const RegisterTile& totals) const {
    const LongSums long_sums(tile.b, totals.variables(), depth_, kLongestRunOfProducts);
    tile.b.loop("group", in_.groups, [&](const Sym& group) {
      long_sums.make_room(in_.format.group_size);
      for_each_weight(tile, group, tile.unpacked.has_value(),
                      [&](const Sym& k, const Sym&, const Registers& weights) {
                        totals.multiply_add(
                            [&](int row) { return in_.of_row(tile, kRows, row, group, k); },
                            [&](int v) { return weights[v]; });
                      });
    });
    long_sums.finish();
  }

  GroupedOperands in_;
  int width_;
  Sym columns_;
  int64_t depth_;
  Sym row_count_;
  int height_;
  Sym tiles_;
  TileEpilogue epilogue_;
  Sym tiles_in_block_;
  /// Holds one panel as it is multiplied, where whole tiles of rows would each unpack it again.
  std::optional<loops::BufferId> unpacked_;
};

}  // namespace

Work schedule_grouped(const Job& job) {
  const GroupedSchedule schedule(job);
  return {schedule.name(), product(schedule.units()), schedule.unit_cost(),
          std::bind_front(&GroupedSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
