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

/// So many tiles share a panel of floats, if there are as many, to pay for unpacking it.
constexpr int64_t kTilesSharingPanel = 32;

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
    if (has_float_rows() && range(row_count_).high >= 2 * height_)
      unpacked_ = job.scratch(DType::F32, depth_ * width_);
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
    if (unpacked_) {
      b.branch(b.test(row_count_ - (first_tile + 1) * height_),
               [&] { unpack_panel({b, {}, point, first_column}); });
    }
    b.loop("tile", min(tiles_in_block_, tiles_ - first_tile), [&](const Sym& tile) {
      const Sym first_row = b.let("row", (first_tile + tile) * height_, row_count_);
      const Sym rows = b.let("height", min(row_count_ - first_row, height_), height_ + 1);
      epilogue_.prefetch(b, point, first_row, rows, first_column);
      // Rows that are left over go as half a tile and then singly, as a token is decoded.
      b.branch(
          b.test(rows - height_),
          [&] { multiply(b, point, first_row, height_, first_column, {sums, 0}, tile); },
          [&] {
            const int half = height_ / 2;
            const bool has_half = half > 1 && !row_count_.is_constant() && !unpacked_;
            const Sym done = has_half ? rows / half * half : 0;
            b.loop("half", done / std::max(half, 1), [&](const Sym& i) {
              multiply(b, point, first_row + i * half, half, first_column,
                       {sums, i * half * width_});
            });
            b.loop("row", rows - done, [&](const Sym& i) {
              multiply(b, point, first_row + done + i, 1, first_column,
                       {sums, (done + i) * width_});
            });
          });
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

  void multiply(Builder& b, const Point& point, const Sym& first_row, int height,
                const Sym& first_column, const loops::Address& result,
                std::optional<Sym> in_block = std::nullopt) const {
    const auto at_row = [&](int row) { return epilogue_.at_row(point, first_row + row); };
    const GroupedTile tile{b, transformed(sequence(0, height), at_row), point, first_column,
                           range(tiles_).high > 1 ? in_block : std::nullopt};
    const RegisterTile totals(height, in_.vectors, [&](int, int) {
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

  void unpack_panel(const GroupedTile& panel) const {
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
      for_each_weight(tile, group, unpacked_ && std::ssize(tile.rows) == height_,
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
  /// Holds one panel as floats, where whole tiles of rows would each unpack it again.
  std::optional<loops::BufferId> unpacked_;
};

}  // namespace

Work schedule_grouped(const Job& job) {
  const GroupedSchedule schedule(job);
  return {schedule.name(), product(schedule.units()), schedule.unit_cost(),
          std::bind_front(&GroupedSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
