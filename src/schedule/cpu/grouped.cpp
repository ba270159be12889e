// A product with weights in groups. With rows of integers, a tile sums
// one group at a time exactly, and then scales that into its floats. With rows of floats, it
// multiplies by the weights themselves. Units are as a matmul's.
#include <map>
#include <numeric>

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/tile_epilogue.hpp"
#include "schedule/grouped_product.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;
using loops::Register;
using loops::Registers;

constexpr int kBytesInLane = 4;
/// Far enough to cover the latency of memory when a panel is used only once.
constexpr int64_t kBytesFetchedAhead = 4096;
/// A step of the integer loop takes at most so many elements of a group.
constexpr int64_t kElementsInStep = 32;
/// So many tiles share a panel of floats, if there are as many, to pay for unpacking it.
constexpr int64_t kTilesSharingPanel = 32;

class GroupedSchedule {
 public:
  explicit GroupedSchedule(const Job& job)
      : f_(job.formulas),
        core_(job.core),
        anchor_(*job.stage.anchor),
        product_(*anchor_.as<composites::GroupedProduct>()),
        format_(product_.format),
        stride_(format_.planes().back().bytes),
        multiplied_(product_.multiplied),
        lanes_(job.lanes()),
        width_(product_.panel_width),
        vectors_(width_ / lanes_),
        sums_pairs_(multiplied_ == DType::U8 && job.core.dot_lhs == DType::I16 && lanes_ > 1),
        rows_(part(job.stage.axes, 0, job.stage.axes.size() - 1)),
        columns_(job.stage.axes.back()),
        groups_(job.stage.reduction[0]),
        within_(job.stage.reduction[1]),
        run_(std::gcd(groups_.extent.constant_term(), product_.groups_in_row_scale)),
        depth_(groups_.extent.constant_term() * format_.group_size),
        row_count_(product(extents_of(rows_))),
        height_(std::clamp<int64_t>(range(row_count_).high, 1, tallest(job.core))),
        tiles_(ceil_div(row_count_, height_)),
        epilogue_(job, rows_, height_, width_) {
    if (has_float_rows() && range(row_count_).high >= 2 * height_)
      unpacked_ = job.scratch(DType::F32, depth_ * width_);
    const int64_t tile_bytes = depth_ * size_of(multiplied_) * height_;
    const int64_t most = std::max<int64_t>(job.core.level2_cache_bytes / 4 / tile_bytes,
                                           unpacked_ ? kTilesSharingPanel : 1);
    tiles_in_block_ = max(ceil_div(tiles_, ceil_div(tiles_, most)), 1);
  }

  std::string name() const {
    return fmt::format("grouped int{}{} {}x{}", format_.bits, has_float_rows() ? " to float" : "",
                       height_, width_);
  }
  Shape units() const {
    return {ceil_div(tiles_, tiles_in_block_), ceil_div(columns_.extent, width_)};
  }
  Sym unit_cost() const {
    return tiles_in_block_ * (depth_ * height_ * vectors_ / (has_float_rows() ? 1 : kBytesInLane));
  }

  void emit(Builder& b, const Point& point, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Sym first_tile = digits[0] * tiles_in_block_;
    const Sym first_column = digits[1] * width_;
    const loops::BufferId sums =
        b.add_buffer({loops::Buffer::Space::Local, DType::F32, height_ * width_});
    if (unpacked_) {
      b.branch(b.test(row_count_ - (first_tile + 1) * height_),
               [&] { unpack_panel(b, point, first_column); });
    }
    b.loop("tile", min(tiles_in_block_, tiles_ - first_tile), [&](const Sym& tile) {
      const Sym first_row = b.let("row", (first_tile + tile) * height_, row_count_);
      const Sym rows = b.let("height", min(row_count_ - first_row, height_), height_ + 1);
      epilogue_.prefetch(b, point, first_row, rows, first_column);
      // Rows that are left over go as half a tile and then singly, as a token is decoded.
      b.branch(
          b.test(rows - height_),
          [&] { multiply(b, point, first_row, height_, first_column, {sums, 0}); },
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

  bool has_float_rows() const { return multiplied_ == DType::F32; }

  int tallest(const Core& core) const {
    if (has_float_rows()) return std::clamp((core.vector_registers - 1) / vectors_ - 1, 1, 6);
    // Summing in pairs is so quick that unpacking for more rows is worth spilling the floats.
    if (sums_pairs_ && core.vector_registers <= 16) return 4;
    // Each sum has a register for its integers and one for its floats.
    const int for_operands = (format_.bits < 8 ? 3 : 2) * vectors_;
    return std::clamp((core.vector_registers - for_operands) / (2 * vectors_), 1, 6);
  }

  Register operand(Builder& b, GroupedOperand which, const Point& at,
                   const Lanes& lanes = {}) const {
    return b.broadcast(instantiate(b, f_.operands[which], at.bindings(), lanes)[0], lanes.count());
  }

  loops::Address address_of(GroupedOperand which, const Point& at) const {
    const loops::Address address = f_.operands[which].addresses().at(0);
    return {address.buffer, substitute(address.offset, at.bindings())};
  }

  /// One vector of the panel at `corner`.
  Register columns(Builder& b, GroupedOperand which, const Point& corner, const Sym& first_column,
                   int vector) const {
    if (product_.is_in_bytes(which)) {
      return b.load(address_of(which, corner.with(columns_, first_column + vector * lanes_)),
                    {loops::holder_of(type_of_part(anchor_, which)), lanes_});
    }
    const Lanes lanes = Lanes::of(lanes_);
    return operand(b, which, corner.with(columns_, first_column + vector * lanes_ + lanes.index),
                   lanes);
  }

  Registers parameters(Builder& b, GroupedOperand which, const Point& panel, const Sym& group,
                       const Sym& first_column) const {
    return transformed(sequence(0, vectors_), [&](int v) {
      return group_parameter(
          anchor_, which, group,
          [&](GroupedOperand part) { return columns(b, part, panel, first_column, v); }, core_);
    });
  }

  /// Each group fetches as many bytes as it reads. `corner` is the panel's first column.
  void prefetch_ahead_of(Builder& b, const Point& corner, const Sym& group) const {
    const int64_t of_codes = format_.bytes_in_group() * width_;
    const auto fetch = [&](GroupedOperand which, const Sym& at, const Sym& ahead, int64_t count) {
      if (f_.operands[which].addresses().empty()) return;
      const loops::Address own = address_of(which, corner.with(groups_, at));
      const int64_t in_line = loops::kBufferAlignment / size_of(anchor_.operands[which].dtype());
      for (int64_t i = 0; i < count; i += in_line) b.prefetch({own.buffer, own.offset + ahead + i});
    };
    if (product_.record_bytes > 0) {
      const int64_t share = product_.record_bytes / groups_in_record(format_);
      return fetch(kWeightCodes, 0, group * share + kBytesFetchedAhead, share);
    }
    const Sym groups_ahead = ceil_div(Sym(kBytesFetchedAhead), of_codes);
    fetch(kWeightCodes, group, groups_ahead * of_codes, of_codes);
    for (const GroupedOperand which : {kWeightScales, kWeightOffsets})
      fetch(which, group, groups_ahead * width_, width_);
  }

  // Rows of floats.

  /// Visits the weights of a group in the order of their bits. They come from the unpacked panel if
  /// `is_unpacked`, and are the same either way.
  void for_each_weight(Builder& b, const Point& panel, const Sym& group, const Sym& first_column,
                       bool is_unpacked, const WeightsAt& visit) const {
    Registers scales;
    Registers offsets;
    if (!is_unpacked) {
      prefetch_ahead_of(b, panel.with(columns_, first_column), group);
      scales = parameters(b, kWeightScales, panel, group, first_column);
      offsets = parameters(b, kWeightOffsets, panel, group, first_column);
    }
    b.loop("byte", stride_, [&](const Sym& byte) {
      for (int which = 0; which < format_.codes_in_byte(); ++which) {
        const Sym step = group * format_.group_size + byte * format_.codes_in_byte() + which;
        const auto weights = [&](int v) {
          if (is_unpacked) return b.load(in_panel(step, v), {DType::F32, lanes_});
          const Register codes = codes_in(format_, which, [&](int64_t offset) {
            return cast(
                columns(b, kWeightCodes, panel.with(within_, byte + offset), first_column, v),
                DType::I32);
          });
          return format_.weight(cast(codes, DType::F32), scales[v], offsets[v]);
        };
        visit(which * stride_ + byte, step, transformed(sequence(0, vectors_), weights));
      }
    });
  }

  loops::Address in_panel(const Sym& step, int vector) const {
    return {*unpacked_, step * width_ + vector * lanes_};
  }

  void unpack_panel(Builder& b, const Point& point, const Sym& first_column) const {
    b.loop("group", groups_.extent, [&](const Sym& group) {
      for_each_weight(b, point.with(groups_, group), group, first_column, false,
                      [&](const Sym&, const Sym& step, const Registers& weights) {
                        for (int v = 0; v < vectors_; ++v) b.store(in_panel(step, v), weights[v]);
                      });
    });
  }

  void add_float_group(Builder& b, const RegisterTile& totals, const std::vector<Point>& rows,
                       const Point& panel, const Sym& group, const Sym& first_column) const {
    for_each_weight(b, panel, group, first_column, unpacked_ && std::ssize(rows) == height_,
                    [&](const Sym& k, const Sym&, const Registers& weights) {
                      totals.multiply_add(
                          [&](int row) { return operand(b, kRows, rows[row].with(within_, k)); },
                          [&](int v) { return weights[v]; });
                    });
  }

  // Rows of integers.

  /// Adds to `sums` the products with the codes in `count` bytes of each column's narrowest plane.
  void add_step(Builder& b, const RegisterTile& sums, const std::vector<Point>& rows,
                const Point& panel, const Sym& first_column, const Sym& first_byte,
                int count) const {
    const int in_lane = kBytesInLane / size_of(multiplied_);
    const Lanes word = Lanes::of(in_lane);
    const Lanes words = Lanes::of(lanes_ * in_lane);
    const auto int16s = [&](int value, int lanes) {
      return b.broadcast(b.literal({DType::I16, value}), lanes);
    };
    const auto start = [&] {
      return transformed(sums.variables(), [&](const loops::Variable& sum) {
        return sums_pairs_ ? int16s(0, 2 * lanes_) : sum.get();
      });
    };
    Registers partial = start();
    const auto carry = [&] {
      for (int i = 0; const loops::Variable& sum : sums.variables()) {
        sum.set(sums_pairs_ ? b.dot(int16s(1, 2), partial[i], sum.get()) : partial[i]);
        ++i;
      }
    };
    // An int16 holds 8 pairs of products with codes of 4 bits, but only 2 with codes of 6.
    const int pairs_in_int16 = INT16_MAX / (2 * INT8_MAX * ((1 << format_.bits) - 1));
    for (int byte = 0, pairs = 0; byte < count; byte += in_lane) {
      std::map<int64_t, Registers> loaded;
      const auto bytes_at = [&](int64_t offset) -> const Registers& {
        Registers& bytes = loaded[offset];
        for (int v = bytes.size(); v < vectors_; ++v) {
          bytes.push_back(
              operand(b, kWeightCodes,
                      panel.with(within_, first_byte + byte + offset + words.index % in_lane)
                          .with(columns_, first_column + v * lanes_ + words.index / in_lane),
                      words));
        }
        return bytes;
      };
      for (int which = 0; which < format_.codes_in_byte(); ++which, ++pairs) {
        if (sums_pairs_ && pairs > 0 && pairs % pairs_in_int16 == 0) {
          carry();
          partial = start();
        }
        const Sym k = which * stride_ + first_byte + byte + word.index;
        const Registers codes = transformed(sequence(0, vectors_), [&](int v) {
          return cast(codes_in(format_, which, [&](int64_t offset) { return bytes_at(offset)[v]; }),
                      multiplied_);
        });
        for (int i = 0; const Point& row : rows) {
          const Register x = operand(b, kRows, row.with(within_, k), word);
          for (int v = 0; v < vectors_; ++v, ++i) partial[i] = b.dot(x, codes[v], partial[i]);
        }
      }
    }
    carry();
  }

  void add_integer_group(Builder& b, const RegisterTile& totals, const std::vector<Point>& rows,
                         const Point& panel, const Sym& group, const Sym& first_column) const {
    prefetch_ahead_of(b, panel.with(columns_, first_column), group);
    const RegisterTile sums(rows.size(), vectors_, [&](int row, int) {
      return b.broadcast(operand(b, kRowStarts, rows[row]), lanes_);
    });
    const int64_t bytes = std::gcd(format_.group_size, kElementsInStep) / format_.codes_in_byte();
    b.loop("step", stride_ / bytes, [&](const Sym& step) {
      add_step(b, sums, rows, panel, first_column, step * bytes, bytes);
    });

    const Registers scales = parameters(b, kWeightScales, panel, group, first_column);
    const Registers offsets = parameters(b, kWeightOffsets, panel, group, first_column);
    for (int row = 0; row < std::ssize(rows); ++row) {
      const Register row_scale =
          run_ > 1 ? b.literal({DType::F32, 1}) : operand(b, kRowScales, rows[row]);
      const Register row_sum = operand(b, kRowSums, rows[row]);
      for (int v = 0; v < vectors_; ++v) {
        const Register sum = cast(sums.get(row, v), DType::F32);
        totals.set(
            row, v,
            format_.add_group(totals.get(row, v), sum, row_sum, row_scale, scales[v], offsets[v]));
      }
    }
  }

  // Both.

  void multiply(Builder& b, const Point& point, const Sym& first_row, int height,
                const Sym& first_column, const loops::Address& result) const {
    const auto zeros = [&](int, int) { return b.broadcast(b.literal({DType::F32, 0}), lanes_); };
    const auto rows_at = [&](const Sym& group) {
      return transformed(sequence(0, height), [&](int row) {
        return epilogue_.at_row(point.with(groups_, group), first_row + row);
      });
    };
    const auto add_group = [&](const RegisterTile& sums, const Sym& group) {
      const Point panel = point.with(groups_, group);
      if (has_float_rows())
        return add_float_group(b, sums, rows_at(group), panel, group, first_column);
      add_integer_group(b, sums, rows_at(group), panel, group, first_column);
    };
    const RegisterTile totals(height, vectors_, zeros);
    const int64_t terms_in_run = has_float_rows() ? format_.group_size : format_.terms_in_group();
    const LongSums of_groups(b, totals.variables(), groups_.extent / run_ * terms_in_run,
                             kLongestRunOfProducts);
    b.loop("run", groups_.extent / run_, [&](const Sym& run) {
      of_groups.make_room(terms_in_run);
      if (run_ == 1) return add_group(totals, run);
      const RegisterTile unscaled(height, vectors_, zeros);
      b.loop("group", run_, [&](const Sym& i) { add_group(unscaled, run * run_ + i); });
      for (int row = 0; const Point& at : rows_at(run * run_)) {
        const Register scale = operand(b, kRowScales, at);
        for (int v = 0; v < vectors_; ++v)
          totals.set(row, v, fma(unscaled.get(row, v), scale, totals.get(row, v)));
        ++row;
      }
    });
    of_groups.finish();
    for (int i = 0; i < height * vectors_; ++i)
      b.store({result.buffer, result.offset + i * lanes_}, totals.get(i / vectors_, i % vectors_));
  }

  const Formulas& f_;
  const Core& core_;
  const Node& anchor_;
  const composites::GroupedProduct& product_;
  BlockFormat format_;
  /// From one code to the next of those that share a byte of the narrowest plane.
  int64_t stride_;
  DType multiplied_;
  int lanes_;
  int width_;
  int vectors_;
  /// Without an instruction that sums four products of bytes, a step sums pairs of them in int16.
  bool sums_pairs_;
  std::vector<Axis> rows_;
  Axis columns_;
  Axis groups_;
  Axis within_;
  /// So many groups are summed before they are multiplied by the scale that they share in a row.
  int64_t run_;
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
