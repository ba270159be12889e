// A matmul or convolution of bytes or bfloat16 on a matrix unit, such as AMX.
//
// That reads rows which are evenly spaced and a whole number of steps long. So a unit first copies
// a block of rows to scratch memory, as im2col would, and then multiplies it with a few panels.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/tile.hpp"
#include "schedule/cpu/tile_epilogue.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;
using loops::MatrixProduct;

constexpr int kSize = MatrixProduct::kSize;
constexpr int kGroupsInStep = MatrixProduct::kStepBytes / 4;
constexpr int64_t kMostTilesInBlock = 8;
/// Copying a row takes about half as long as multiplying it with one panel.
constexpr int64_t kFewestPanelsInUnit = 4;
constexpr int64_t kUnitsForThreads = 32;

class MatrixUnitSchedule {
 public:
  explicit MatrixUnitSchedule(const Job& job)
      : f_(job.formulas),
        batch_(part(job.stage.axes, 0, job.stage.matmul()->batch_rank)),
        columns_(job.stage.axes.back()),
        reduction_(job.stage.reduction),
        group_(take_innermost(reduction_)),
        in_group_(group_.extent.constant_term()),
        groups_(product(extents_of(reduction_)).constant_term()),
        // An odd count of cache lines spreads the rows over all sets.
        row_size_(((groups_ + kGroupsInStep - 1) / kGroupsInStep | 1) * kGroupsInStep * in_group_),
        row_count_(product(extents_of(row_axes(job)))),
        panels_(ceil_div(columns_.extent, kSize)),
        epilogue_(job, row_axes(job), kSize, kSize, is_float(f_.identity[0].dtype())) {
    const int64_t fitting = job.core.level2_cache_bytes / 4 / (kSize * row_bytes());
    const int64_t most = std::clamp<int64_t>(fitting, 1, kMostTilesInBlock);
    const Sym tiles = ceil_div(row_count_, kSize);
    blocks_ = ceil_div(tiles, most);
    rows_in_block_ = max(ceil_div(tiles, max(blocks_, 1)), 1) * kSize;
    panels_in_unit_ =
        std::max(estimate(product(extents_of(batch_)) * blocks_ * panels_) / kUnitsForThreads,
                 kFewestPanelsInUnit);
    const loops::Formula& lhs = f_.operands[0];
    block_ = job.scratch(lhs.code.registers[lhs.results[0]].dtype, most * kSize * row_size_);
  }

  std::string name() const {
    return fmt::format("matmul {0}x{0} {1} matrix unit", kSize,
                       in_group_ == 2 ? "bfloat16" : "int8");
  }

  Shape units() const {
    return joined(extents_of(batch_), Shape{blocks_, ceil_div(panels_, panels_in_unit_)});
  }

  Sym unit_cost() const {
    return rows_in_block_ * min(panels_, panels_in_unit_) * (groups_ / 4 + 2 * f_.finish.cost());
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point point = enclosing.with(batch_, digits);
    const Sym first_row = digits[batch_.size()] * rows_in_block_;
    const Sym rows = min(rows_in_block_, row_count_ - first_row);
    b.loop("row", rows, [&](const Sym& row) {
      copy_row(b, epilogue_.at_row(point, b.let("row", first_row + row, row_count_)),
               row * row_size_);
    });
    const loops::BufferId sums =
        b.add_buffer({loops::Buffer::Space::Local, f_.identity[0].dtype(), kSize * kSize});
    const Sym first_panel = digits.back() * panels_in_unit_;
    b.loop("panel", min(panels_in_unit_, panels_ - first_panel), [&](const Sym& in_unit) {
      const Sym first_column = b.let("panel", first_panel + in_unit, panels_) * kSize;
      const auto parts = parts_of_panel(b, point.with(columns_, first_column));
      b.loop("tile", ceil_div(rows, kSize), [&](const Sym& tile) {
        MatrixProduct product{parts, row_bytes(), sums};
        for (MatrixProduct::Part& x : product.parts) x.lhs.offset += tile * kSize * row_size_;
        b.multiply_matrices(product);
        epilogue_.finish(b, point, b.let("row", first_row + tile * kSize, row_count_),
                         b.let("height", min(kSize, rows - tile * kSize), kSize + 1), first_column,
                         sums);
      });
    });
  }

 private:
  int64_t row_bytes() const { return row_size_ / in_group_ * 4; }
  int64_t groups_in_whole_steps() const { return groups_ / kGroupsInStep * kGroupsInStep; }

  void store_zeros(Builder& b, const loops::Address& to, int groups) const {
    const DType type = b.function().buffers[to.buffer].dtype;
    b.store(to, b.broadcast(b.literal({type, 0}), groups * in_group_));
  }

  void copy_row(Builder& b, const Point& row, const Sym& start) const {
    if (groups_in_whole_steps() < groups_)
      store_zeros(b, {block_, start + groups_in_whole_steps() * in_group_}, kGroupsInStep);
    const std::vector<Axis> axes = coalesce(reduction_, f_.operands[0].expressions());
    std::vector<Axis> outer = axes;
    const Axis inner = take_innermost(outer);
    const Index variables = transformed(axes, std::mem_fn(&Axis::variable));
    for_each_point(b, outer, row, [&](const Point& at) {
      for_each_vector(b, inner.extent, kGroupsInStep, [&](const Sym& first, const Lanes& groups) {
        const Lanes lanes = Lanes::of(groups.count() * in_group_);
        const Point source =
            at.with(inner, first + lanes.index / in_group_).with(group_, lanes.index % in_group_);
        const Sym k =
            substitute(linearize(variables, extents_of(axes)), at.with(inner, first).bindings());
        b.store({block_, start + k * in_group_},
                b.broadcast(instantiate(b, f_.operands[0], source.bindings(), lanes)[0],
                            lanes.count()));
      });
    });
  }

  /// The whole steps are read where they lie. What remains is copied, with zeros after it.
  std::vector<MatrixProduct::Part> parts_of_panel(Builder& b, const Point& corner) const {
    const loops::Address load = f_.operands[1].addresses().at(0);
    const loops::Address panel{load.buffer, substitute(load.offset, corner.bindings())};
    const int64_t whole = groups_in_whole_steps();
    std::vector<MatrixProduct::Part> parts{{{block_, 0}, panel, whole / kGroupsInStep}};
    if (whole == groups_) return parts;

    const loops::Type row{b.function().buffers[panel.buffer].dtype, kSize * in_group_};
    const loops::BufferId rest =
        b.add_buffer({loops::Buffer::Space::Local, row.dtype, kGroupsInStep * row.lanes});
    for (int k = 0; k < kGroupsInStep; ++k) {
      const loops::Address to{rest, k * row.lanes};
      whole + k < groups_
          ? b.store(to, b.load({panel.buffer, panel.offset + (whole + k) * row.lanes}, row))
          : store_zeros(b, to, kSize);
    }
    parts.push_back({{block_, whole * in_group_}, {rest, 0}, 1});
    return parts;
  }

  const Formulas& f_;
  std::vector<Axis> batch_;
  Axis columns_;
  std::vector<Axis> reduction_;
  /// The narrow numbers that fill four bytes.
  Axis group_;
  int in_group_;
  int64_t groups_;
  /// Of the copy, in elements.
  int64_t row_size_;
  Sym row_count_;
  Sym panels_;
  TileEpilogue epilogue_;
  Sym blocks_;
  Sym rows_in_block_;
  int64_t panels_in_unit_;
  loops::BufferId block_;
};

/// Whether a product's right operand lies in memory as a MatrixProduct reads it.
bool has_plain_panels(const Job& job) {
  const std::vector<loops::Address> loads = job.formulas.operands[1].addresses();
  if (job.stage.matmul()->packed()->width != kSize || loads.size() != 1 || loads[0].mask ||
      loads[0].displacement)
    return false;
  std::vector<Axis> axes = job.stage.reduction;
  axes.insert(axes.end() - 1, Axis{job.stage.axes.back().variable, kSize});
  const Index index =
      transformed(axes, [](const Axis& x) { return Sym::index("place", x.extent); });
  const auto offset = [&](const Point& at) { return substitute(loads[0].offset, at.bindings()); };
  const Point corner(job.stage);
  return offset(corner.with(axes, index)) - offset(corner) == linearize(index, extents_of(axes));
}

}  // namespace

std::optional<Work> schedule_matrix_unit(const Job& job) {
  if (!suits_matrix_unit(job.core, *job.stage.anchor, product(extents_of(row_axes(job))),
                         job.stage.axes.back().extent) ||
      !has_plain_panels(job))
    return std::nullopt;
  const MatrixUnitSchedule schedule(job);
  return Work{schedule.name(), product(schedule.units()), schedule.unit_cost(),
              std::bind_front(&MatrixUnitSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
