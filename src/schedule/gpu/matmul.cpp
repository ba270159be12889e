// A block computes one tile of the result. Slices of both operands pass through shared memory, and
// the threads fetch the next slice into registers while they multiply this one. Rows and the depth
// may each be several axes, so a convolution is the same product, gathered from its image.
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "schedule/gpu/block_product.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;

/// The largest first: 128x128, 64x64, 32x32 and 16x32.
constexpr BlockShape kMatmulShapes[] = {{2, 4, 4, 4}, {2, 2, 2, 4}, {2, 2, 1, 2}, {1, 4, 1, 1}};
/// About one for each processor of a large GPU.
constexpr int64_t kEnoughBlocks = 96;

class GpuMatmul {
 public:
  explicit GpuMatmul(const Job& job)
      : job_(job),
        operand_type_(job.stage.anchor->operands[0].dtype()),
        sum_type_(job.formulas.identity[0].dtype()),
        slice_(size_of(operand_type_) == 2 ? 32 : 16),
        batch_(part(job.stage.axes, 0, job.stage.matmul()->batch_rank)),
        sides_{part(job.stage.axes, batch_.size(), job.stage.axes.size() - 1),
               {job.stage.axes.back()}},
        depth_(product(extents_of(job.stage.reduction))),
        shape_(choose_shape()) {}

  Work work() const {
    const bool is_tf32 = operand_type_ == DType::F32 && job_.core.rounds_to_tf32;
    const std::string_view kind = is_tf32                      ? "tf32"
                                  : operand_type_ != sum_type_ ? short_name(operand_type_)
                                                               : "";
    return {fmt::format("matmul {}x{}{}{}", shape_.rows(), shape_.columns(),
                        kind.empty() ? "" : " ", kind),
            product(units(shape_)), 1, std::bind_front(&GpuMatmul::emit, *this), shape_.threads()};
  }

 private:
  enum Side : uint8_t { kRows, kColumns };

  /// One element of a slice that this thread moves.
  struct Share {
    Side side;
    Point line;
    Sym k;
    loops::Address place;
    loops::Variable held;
  };

  Sym count(Side side) const { return product(extents_of(sides_[side])); }

  Shape units(BlockShape shape) const {
    return joined(extents_of(batch_), Shape{ceil_div(count(kRows), shape.rows()),
                                            ceil_div(count(kColumns), shape.columns())});
  }

  BlockShape choose_shape() const {
    const auto suits = [&](BlockShape x) {
      const int64_t bytes =
          (x.rows() + x.columns()) * shared_pitch(operand_type_, slice_) * size_of(operand_type_) +
          x.staged_sums() * size_of(sum_type_);
      return bytes <= job_.core.shared_bytes && 2 * estimate(count(kRows)) > x.rows() &&
             (x.rows() <= 32 || (estimate(product(units(x))) >= kEnoughBlocks &&
                                 2 * estimate(count(kColumns)) > x.columns()));
    };
    return *std::find_if(std::begin(kMatmulShapes), std::end(kMatmulShapes) - 1, suits);
  }

  /// Past the end, the last one fills the tile.
  Point along(Builder& b, const Point& point, const std::vector<Axis>& axes, const Sym& at) const {
    const Sym total = product(extents_of(axes));
    return point.with(axes,
                      split_position(b, b.let("at", min(at, total - 1), total), extents_of(axes)));
  }

  /// Neighbouring threads should read neighbouring elements.
  bool lies_along_depth(Side side) const {
    return std::ranges::none_of(job_.formulas.operands[side].addresses(), [&](const auto& x) {
      return std::ranges::any_of(sides_[side], [&](const Axis& axis) {
        return substitute(x.offset, Point(job_.stage).with(axis, 1).bindings()) -
                   substitute(x.offset, Point(job_.stage).bindings()) ==
               1;
      });
    });
  }

  std::vector<Share> shares_of(Builder& b, Side side, const Point& batch, const Sym& first) const {
    const int lines = side == kRows ? shape_.rows() : shape_.columns();
    const int pitch = shared_pitch(operand_type_, slice_);
    const loops::BufferId slice = b.add_buffer(
        {loops::Buffer::Space::Shared, loops::holder_of(operand_type_), lines * pitch});
    const bool is_along_depth = lies_along_depth(side);
    return transformed(sequence(0, lines * slice_ / shape_.threads()), [&](int turn) {
      const Sym i = turn * shape_.threads() + b.thread(shape_.threads());
      const Sym line = is_along_depth ? i / slice_ : i % lines;
      const Sym k = is_along_depth ? i % slice_ : i / lines;
      return Share{side,
                   along(b, batch, sides_[side], first + line),
                   k,
                   {slice, line * pitch + k},
                   loops::Variable(loops::hold(b, {operand_type_, 0}))};
    });
  }

  void fetch(Builder& b, const std::vector<Share>& shares, const Sym& slice) const {
    b.branch(b.test(depth_ - 1 - slice * slice_), [&] {
      for (const Share& x : shares) {
        const Sym k = slice * slice_ + x.k;
        const Point at = along(b, x.line, job_.stage.reduction, k);
        const Register element = instantiate(b, job_.formulas.operands[x.side], at.bindings())[0];
        x.held.set(where(b.test(depth_ - 1 - k), element, 0));
      }
    });
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units(shape_));
    const Point batch = enclosing.with(batch_, digits);
    const Sym first_row = digits.end()[-2] * shape_.rows();
    const Sym first_column = digits.back() * shape_.columns();
    const BlockProduct sums(b, job_.core, shape_, operand_type_, sum_type_);
    const std::vector<Share> of_rows = shares_of(b, kRows, batch, first_row);
    const std::vector<Share> shares = joined(of_rows, shares_of(b, kColumns, batch, first_column));

    const LongSums totals = sums.long_sums(depth_);
    fetch(b, shares, 0);
    b.loop("slice", ceil_div(depth_, slice_), [&](const Sym& slice) {
      for (const Share& x : shares) b.store(x.place, sums.as_operand(x.held.get()));
      totals.make_room(slice_);
      b.barrier();
      fetch(b, shares, slice + 1);
      sums.add(shares.front().place.buffer, shares.back().place.buffer, slice_);
      b.barrier();
    });
    totals.finish();

    const loops::BufferId staged =
        b.add_buffer({loops::Buffer::Space::Shared, sum_type_, shape_.staged_sums()});
    sums.finish(staged, [&](const Sym& row, const Sym& column, const loops::Address& sum) {
      b.branch({count(kRows) - 1 - first_row - row, count(kColumns) - 1 - first_column - column},
               [&] {
                 const Point line = along(b, batch, sides_[kRows], first_row + row);
                 instantiate(b, job_.formulas.finish,
                             along(b, line, sides_[kColumns], first_column + column).bindings(), {},
                             {b.load(sum, {sum_type_})});
               });
    });
  }

  const Job& job_;
  DType operand_type_;
  DType sum_type_;
  /// Of the depth.
  int slice_;
  std::vector<Axis> batch_;
  std::array<std::vector<Axis>, 2> sides_;
  Sym depth_;
  BlockShape shape_;
};

}  // namespace

Work schedule_gpu_matmul(const Job& job) { return GpuMatmul(job).work(); }

}  // namespace ingot::schedule
