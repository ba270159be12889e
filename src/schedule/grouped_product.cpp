// A tile sums one group at a time in integers, and then scales that into its floats. Weights stay
// in their few bits until they are in registers. Units are as a matmul's.
#include "ops/grouped_product.hpp"

#include "base/vectors.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/kind.hpp"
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

class GroupedSchedule {
 public:
  explicit GroupedSchedule(const Job& job)
      : f_(job.formulas),
        lanes_(job.lanes()),
        width_(job.stage.anchor->as<composites::GroupedProduct>()->panel_width),
        vectors_(width_ / lanes_),
        codes_in_group_(job.stage.anchor->operands[kWeightCodes].dim(1).constant_term()),
        code_bytes_(size_of(job.stage.anchor->operands[kWeightCodes].dtype())),
        rows_(part(job.stage.axes, 0, job.stage.axes.size() - 1)),
        columns_(job.stage.axes.back()),
        groups_(job.stage.reduction[0]),
        within_(job.stage.reduction[1]),
        row_count_(product(extents_of(rows_))),
        height_(std::clamp<int64_t>(range(row_count_).high, 1, tallest(job.core))),
        tiles_(ceil_div(row_count_, height_)) {
    const int64_t most =
        std::max<int64_t>(job.core.level2_cache_bytes / 4 /
                              (groups_.extent.constant_term() * kGroupSize * code_bytes_ * height_),
                          1);
    tiles_in_block_ = max(ceil_div(tiles_, ceil_div(tiles_, most)), 1);
  }

  std::string name() const {
    return fmt::format("grouped int{} {}x{}", 8 * code_bytes_ * codes_in_group_ / kGroupSize,
                       height_, width_);
  }
  Shape units() const {
    return {ceil_div(tiles_, tiles_in_block_), ceil_div(columns_.extent, width_)};
  }
  Sym unit_cost() const {
    return tiles_in_block_ * groups_.extent * (height_ * vectors_ * kGroupSize / kBytesInLane);
  }

  void emit(Builder& b, const Point& point, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Sym first_tile = digits[0] * tiles_in_block_;
    const Sym first_column = digits[1] * width_;
    const loops::BufferId sums =
        b.add_buffer({loops::Buffer::Space::Local, DType::F32, height_ * width_});
    b.loop("tile", min(tiles_in_block_, tiles_ - first_tile), [&](const Sym& tile) {
      const Sym first_row = b.let("row", (first_tile + tile) * height_, row_count_);
      const Sym rows = b.let("height", min(row_count_ - first_row, height_), height_ + 1);
      // Rows that are left over go one at a time, which is also how a token is decoded.
      b.branch(
          b.test(rows - height_),
          [&] { multiply(b, point, first_row, height_, first_column, {sums, 0}); },
          [&] {
            b.loop("row", rows, [&](const Sym& row) {
              multiply(b, point, first_row + row, 1, first_column, {sums, row * width_});
            });
          });
      b.loop("row", rows, [&](const Sym& row) {
        finish(b, at_row(point, b.let("row", first_row + row, row_count_)), first_column,
               {sums, row * width_});
      });
    });
  }

 private:
  bool holds_pairs() const { return codes_in_group_ < kGroupSize; }

  int tallest(const Core& core) const {
    // Each sum has a register for its integers and one for its floats.
    const int for_operands = (holds_pairs() ? 3 : 2) * vectors_;
    return std::clamp((core.vector_registers - for_operands) / (2 * vectors_), 1, 6);
  }

  Point at_row(const Point& point, const Sym& row) const {
    return point.with(rows_, delinearize(row, extents_of(rows_)));
  }

  Register operand(Builder& b, GroupedOperand which, const Point& at,
                   const Lanes& lanes = {}) const {
    return b.broadcast(instantiate(b, f_.operands[which], at.bindings(), lanes)[0], lanes.count());
  }

  void prefetch(Builder& b, GroupedOperand which, const Point& at, int64_t ahead, int64_t count,
                int element_bytes) const {
    for (const loops::Address& address : f_.operands[which].addresses()) {
      for (int64_t i = 0; i < count; i += loops::kBufferAlignment / element_bytes)
        b.prefetch({address.buffer, substitute(address.offset, at.bindings()) + ahead + i});
    }
  }

  RegisterTile sum_group(Builder& b, const std::vector<Point>& rows, const Point& panel,
                         const Sym& first_column) const {
    const RegisterTile sums(rows.size(), vectors_, [&](int row, int) {
      return b.broadcast(operand(b, kRowStarts, rows[row]), lanes_);
    });
    const int in_lane = kBytesInLane / code_bytes_;
    const Lanes word = Lanes::of(in_lane);
    const Lanes words = Lanes::of(lanes_ * in_lane);
    for (int k = 0; k < codes_in_group_; k += in_lane) {
      const Registers codes = transformed(sequence(0, vectors_), [&](int v) {
        return operand(b, kWeightCodes,
                       panel.with(within_, k + words.index % in_lane)
                           .with(columns_, first_column + v * lanes_ + words.index / in_lane),
                       words);
      });
      for (int half = 0; half < kGroupSize / codes_in_group_; ++half) {
        sums.multiply_add(
            [&](int row) {
              return operand(b, kRowBytes,
                             rows[row].with(within_, half * codes_in_group_ + k + word.index),
                             word);
            },
            [&](int v) { return holds_pairs() ? half_of_code(codes[v], half) : codes[v]; });
      }
    }
    return sums;
  }

  void multiply(Builder& b, const Point& point, const Sym& first_row, int height,
                const Sym& first_column, const loops::Address& result) const {
    const RegisterTile totals(height, vectors_, [&](int, int) {
      return b.broadcast(b.literal({DType::F32, 0}), lanes_);
    });
    const Lanes lanes = Lanes::of(lanes_);
    const LongSums of_groups(b, totals.variables(), groups_.extent, kLongestRunOfProducts);
    b.loop("group", groups_.extent, [&](const Sym& group) {
      of_groups.make_room();
      const Point panel = point.with(groups_, group);
      const Point corner = panel.with(columns_, first_column);
      prefetch(b, kWeightCodes, corner, kBytesFetchedAhead / code_bytes_, codes_in_group_ * width_,
               code_bytes_);
      prefetch(b, kWeightScales, corner, kBytesFetchedAhead / code_bytes_ / codes_in_group_, width_,
               2);
      const auto rows =
          transformed(sequence(0, height), [&](int row) { return at_row(panel, first_row + row); });
      const RegisterTile sums = sum_group(b, rows, panel, first_column);
      for (int v = 0; v < vectors_; ++v) {
        const Register scale = operand(
            b, kWeightScales, panel.with(columns_, first_column + v * lanes_ + lanes.index), lanes);
        for (int row = 0; row < height; ++row)
          totals.set(row, v,
                     fma(cast(sums.get(row, v), DType::F32),
                         scale * operand(b, kRowScales, rows[row]), totals.get(row, v)));
      }
    });
    of_groups.finish();
    for (int i = 0; i < height * vectors_; ++i)
      b.store({result.buffer, result.offset + i * lanes_}, totals.get(i / vectors_, i % vectors_));
  }

  void finish(Builder& b, const Point& row, const Sym& first_column,
              const loops::Address& sums) const {
    const auto finish_columns = [&](const Sym& count) {
      for_each_vector(b, count, lanes_, [&](const Sym& column, const Lanes& lanes) {
        instantiate(b, f_.finish,
                    row.with(columns_, first_column + column + lanes.index).bindings(), lanes,
                    {b.load({sums.buffer, sums.offset + column}, {DType::F32, lanes.count()})});
      });
    };
    b.branch(
        b.test(columns_.extent - first_column - width_), [&] { finish_columns(width_); },
        [&] { finish_columns(columns_.extent % width_); });
  }

  const Formulas& f_;
  int lanes_;
  int width_;
  int vectors_;
  int codes_in_group_;
  /// Also of an element of a row.
  int code_bytes_;
  std::vector<Axis> rows_;
  Axis columns_;
  Axis groups_;
  Axis within_;
  Sym row_count_;
  int height_;
  Sym tiles_;
  Sym tiles_in_block_;
};

class GroupedProductKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override {
    return anchor.as<composites::GroupedProduct>();
  }

  Traversal traversal() const override { return Traversal::Tiled; }
  bool takes_regions() const override { return false; }

  /// The groups, and the elements within one.
  int reduced_rank(const Node&) const override { return 2; }

  Index operand_index(const Stage& stage, int operand) const override {
    const Index kept = variables_of(stage.axes);
    const Index reduced = variables_of(stage.reduction);
    const Index inner =
        operand == kRowBytes || operand == kWeightCodes ? reduced : Index{reduced[0]};
    return operand < kWeightCodes ? joined(part(kept, 0, kept.size() - 1), inner)
                                  : joined(inner, Index{kept.back()});
  }

  Access access(const Stage&, int) const override { return Access::Addressed; }

  Formulas formulas(const Tracer& trace) const override {
    return trace.finished({.operands = trace.operands_of_product()});
  }

  Sym flops(const Stage& stage) const override { return 2 * terms_of(stage); }

  Work on_cpu(const Job& job) const override {
    const GroupedSchedule schedule(job);
    return {schedule.name(), product(schedule.units()), schedule.unit_cost(),
            std::bind_front(&GroupedSchedule::emit, schedule)};
  }
};

}  // namespace

const Kind& grouped_product_kind() {
  static const GroupedProductKind kind;
  return kind;
}

}  // namespace ingot::schedule
