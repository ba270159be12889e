// A block computes one tile of the result. Slices of both operands pass through a ring of tiles in
// shared memory, so several are on their way while one is multiplied. Rows and the depth may each
// be several axes, so a convolution is the same product, gathered from its image.
#include <numeric>

#include "base/vectors.hpp"
#include "schedule/gpu/block_product.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;

class GpuMatmul {
 public:
  explicit GpuMatmul(const Job& job)
      : job_(job),
        operand_type_(job.stage.anchor->operands[0].dtype()),
        sum_type_(job.formulas.identity[0].dtype()),
        batch_(part(job.stage.axes, 0, job.stage.matmul()->batch_rank)),
        row_axes_(part(job.stage.axes, batch_.size(), job.stage.axes.size() - 1)),
        rows_(row_axes_, job.formulas.finish.expressions()),
        columns_({job.stage.axes.back()}, {}),
        depth_(product(extents_of(job.stage.reduction))),
        lhs_(job, job.formulas.operands[0], operand_type_, row_axes_, job.stage.reduction),
        rhs_(job, job.formulas.operands[1], operand_type_, {job.stage.axes.back()},
             job.stage.reduction),
        tiling_(
            choose_tiling(job.core, {product(extents_of(batch_)), rows_.extent(), columns_.extent(),
                                     depth_, operand_type_, sum_type_, rhs_.is_transposed()})),
        shape_(tiling_.shape) {}

  Work work() const {
    const bool is_tf32 = operand_type_ == DType::F32 && job_.core.rounds_to_tf32;
    const std::string_view kind = is_tf32                                                 ? "tf32"
                                  : operand_type_ == DType::I8 && sum_type_ == DType::I32 ? "int8"
                                  : operand_type_ != sum_type_ ? short_name(operand_type_)
                                                               : "";
    return {fmt::format("matmul {}x{}{}{}", shape_.rows(), shape_.columns(),
                        kind.empty() ? "" : " ", kind),
            product(units()),
            1,
            std::bind_front(&GpuMatmul::emit, *this),
            shape_.threads(),
            tiling_.resident_blocks};
  }

 private:
  static constexpr int kLongestRun = 8;

  Shape units() const {
    return joined(extents_of(batch_), Shape{ceil_div(rows_.extent(), shape_.rows()),
                                            ceil_div(columns_.extent(), shape_.columns())});
  }

  /// `copy` starts to fill the tiles of a stage with a slice.
  void multiply(Builder& b, const BlockProduct& sums, const Tile& left, const Tile& right,
                const std::function<void(const Sym& slice, const Sym& stage)>& copy) const {
    const int stages = tiling_.stages;
    const Sym slices = ceil_div(depth_, slice_of(operand_type_));
    const auto start = [&](const Sym& slice) {
      b.branch(b.test(slices - 1 - slice), [&] {
        const Sym known = b.let("slice", slice, slices);
        copy(known, b.let("stage", known % stages, stages));
      });
      b.end_copies();
    };
    const int ahead = tiling_.slices_ahead;
    b.loop("slice", ahead, start);

    // Unless their last product is still running, warpgroups start the next before the copies.
    const bool multiplies_first =
        job_.core.has_warpgroups && operand_type_ != sum_type_ && !tiling_.overlaps;
    const LongSums totals = sums.long_sums(depth_);
    b.loop("slice", slices, [&](const Sym& slice) {
      b.await_copies(ahead - 1);
      b.barrier();
      const auto start_next = [&] { ahead < stages ? start(slice + ahead) : b.end_copies(); };
      if (!multiplies_first) start_next();
      totals.make_room(slice_of(operand_type_));
      const Sym stage = b.let("stage", slice % stages, stages);
      sums.add(left[stage], right[stage], depth_);
      if (multiplies_first) start_next();
      sums.await(tiling_.overlaps);
    });
    if (tiling_.overlaps) sums.await();
    totals.finish();
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point batch = enclosing.with(batch_, digits);
    const Sym first_row = digits.end()[-2] * shape_.rows();
    const Sym first_column = digits.back() * shape_.columns();

    const int longest_run =
        std::gcd(std::min(chunk_of(operand_type_), kLongestRun), 2 * shape_.column_tiles);
    const Tile left = allocate(b, lhs_.tile(shape_.rows()), tiling_.stages);
    const Tile right = allocate(b, rhs_.tile(shape_.columns(), longest_run), tiling_.stages);
    const BlockProduct sums(b, job_.core, shape_, operand_type_, sum_type_, right.run);
    multiply(b, sums, left, right, [&](const Sym& slice, const Sym& stage) {
      lhs_.copy(b, batch, left[stage], first_row, slice * slice_of(operand_type_));
      rhs_.copy(b, batch, right[stage], first_column, slice * slice_of(operand_type_));
    });

    const loops::Lanes lanes = sums.lanes();
    sums.finish(job_.formulas.finish, [&](const Sym& own_row, const Sym& own_run, Register values) {
      const Sym row = first_row + sums.row(own_row);
      const Sym column = first_column + sums.first_column(own_run);
      const Point at = columns_.clamped(b, rows_.clamped(b, batch, row), column, lanes);
      const Register has_row = b.test(rows_.extent() - 1 - row);
      return loops::Instance{at.bindings(), {values}, has_row & columns_.exist(b, column, lanes)};
    });
  }

  const Job& job_;
  DType operand_type_;
  DType sum_type_;
  std::vector<Axis> batch_;
  std::vector<Axis> row_axes_;
  FlatAxis rows_;
  FlatAxis columns_;
  Sym depth_;
  TiledOperand lhs_;
  TiledOperand rhs_;
  Tiling tiling_;
  BlockShape shape_;
};

}  // namespace

Work schedule_gpu_matmul(const Job& job) { return GpuMatmul(job).work(); }

}  // namespace ingot::schedule
