// Matmul and convolution on a small core. It has few registers and no cache to block for, so what
// counts is instructions for each product.
//
// A row of the left operand, such as a pixel's window with its padding, is first gathered into a
// patch, unless it lies in memory as one. A tile of a few rows then meets each panel of columns,
// and the inner loop only walks pointers. For a core that multiplies pairs of int16, the rows are
// widened once, and each word of weights once for all of them.
#include "schedule/micro/patches.hpp"

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "schedule/micro/gather.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::Builder;
using loops::Lanes;
using loops::PanelProduct;
using loops::Register;
using loops::Registers;

constexpr int kColumnsOfPanel = 4;
constexpr int kBytesInWord = 4;
/// Their six sums, a word of each, two words of weights and two pointers are all the registers.
constexpr int64_t kMostWidenedRows = 3;
constexpr int kColumnsOfWidenedRows = 2;
constexpr int64_t kMostWidenedBytes = 4096;
/// Vectors of bytes are summed into even registers, of which there are eight.
constexpr int64_t kMostRowsOfVectors = 2;
/// Each element of a row is loaded once for so many vectors of weights.
constexpr int64_t kMostVectorsOfFloats = 4;
/// A further patch takes RAM, so it must be this small, and serve at least so many columns.
constexpr int64_t kLargestFurtherPatch = 320;
constexpr int64_t kFewestColumnsOfFurtherPatch = 16;
/// The last tile overlaps the one before, rather than have code of its own, if that repeats at most
/// one row in so many.
constexpr int64_t kRowsForRepeat = 24;

bool multiplies_bytes(const Node& contraction) {
  return contraction.as<prim::Contract>()->widens &&
         std::ranges::all_of(contraction.operands, [](Value x) { return x.dtype() == DType::I8; });
}

int64_t most_widened_rows(const Sym& depth) {
  return std::min(kMostWidenedRows, kMostWidenedBytes / std::max<int64_t>(2 * estimate(depth), 1));
}

class PatchSchedule {
 public:
  explicit PatchSchedule(const Job& job)
      : f_(job.formulas),
        dtype_(loops::holder_of(job.stage.anchor->operands[0].dtype())),
        width_(job.stage.matmul()->packed()->width),
        group_(job.stage.matmul()->packed()->depth),
        layout_(group_ != kBytesInWord          ? PanelProduct::Layout::Columns
                : job.stage.matmul()->is_folded ? PanelProduct::Layout::FoldedPairs
                                                : PanelProduct::Layout::Pairs),
        lanes_(job.lanes()),
        gatherer_(f_.operands[0], job.stage.reduction,
                  group_ > 1 ? job.core.bytes_in_dot : job.lanes()),
        batch_(part(job.stage.axes, 0, job.stage.matmul()->batch_rank)),
        rows_(part(job.stage.axes, batch_.size(), job.stage.axes.size() - 1)),
        columns_(job.stage.axes.back()),
        row_count_(product(extents_of(rows_))),
        steps_(ceil_div(product(extents_of(job.stage.reduction)), group_)) {
    const bool widens = group_ == kBytesInWord && width_ == kColumnsOfWidenedRows;
    const bool lies_whole = gatherer_.lies_whole(depth());
    height_ = std::clamp<int64_t>(widens ? most_widened_rows(depth()) : most_rows(lies_whole), 1,
                                  std::max<int64_t>(row_count_.constant().value_or(1), 1));
    if (!lies_whole && !(widens && gatherer_.moves_whole_vectors()))
      patches_ = job.scratch(dtype_, depth() * (widens ? 1 : height_));
    if (widens) widened_ = job.scratch(DType::I16, depth() * height_);
  }

  std::string name() const {
    return fmt::format("patches {}x{}{}{}", height_, width_, is_integer(dtype_) ? " int8" : "",
                       layout_ == PanelProduct::Layout::FoldedPairs ? " folded" : "");
  }
  Shape units() const { return joined(extents_of(batch_), Shape{ceil_div(row_count_, height_)}); }
  Sym unit_cost() const { return height_ * columns_.extent * (steps_ + f_.finish.cost()); }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point point = enclosing.with(batch_, digits);
    const Sym& tile = digits.back();
    const int64_t rest = (row_count_ % height_).constant_term();
    if (rest == 0) return multiply(b, point, tile * height_, height_);
    const int64_t count = row_count_.constant_term();
    if ((height_ - rest) * kRowsForRepeat <= count) {
      return multiply(b, point,
                      b.let("row", min(tile * height_, count - height_), count - height_ + 1),
                      height_);
    }
    b.branch(
        b.test(count / height_ - 1 - tile),
        [&] { multiply(b, point, b.let("tile", tile, count / height_) * height_, height_); },
        [&] { multiply(b, point, count - rest, rest); });
  }

 private:
  Sym depth() const { return steps_ * group_; }

  /// Of a tile whose rows are not widened.
  int64_t most_rows(bool lies_whole) const {
    const bool has_room = provably_le(depth() * size_of(dtype_), kLargestFurtherPatch) &&
                          provably_le(kFewestColumnsOfFurtherPatch, columns_.extent);
    return group_ > kBytesInWord && (lies_whole || has_room) ? kMostRowsOfVectors : 1;
  }

  Point at_row(const Point& point, const Sym& row) const {
    return point.with(rows_, delinearize(row, extents_of(rows_)));
  }

  /// Of the first element that an operand's formula loads.
  Address start_of(int operand, const Point& point) const {
    const Address address = f_.operands[operand].addresses().at(0);
    return {address.buffer, substitute(address.offset, point.bindings())};
  }

  void gather(Builder& b, const Point& row, const Sym& start) const {
    gatherer_.gather(b, row, [&](const Sym& position, Register elements) {
      b.store({*patches_, start + position}, elements);
    });
  }

  /// The even bytes of a word go together, and then the odd ones, as each takes one instruction.
  void widen(Builder& b, const Point& point, const Sym& row, int height) const {
    const auto place = [&](const Sym& k) {
      return Address{*widened_,
                     ((k / kBytesInWord * 2 + k % 2) * height + row) * 2 + k % kBytesInWord / 2};
    };
    const auto put = [&](const Sym& position, Register bytes) {
      if (bytes.lanes() == 1) return b.store(place(position), cast(bytes, DType::I16));
      for (const int k : {0, 1})
        b.store(place(position + k), cast(b.shuffle(bytes, {k, k + 2}), DType::I16));
    };
    if (!patches_) return gatherer_.gather(b, point, put);
    gather(b, point, 0);
    short_loop(b, steps_, [&](const Sym& step) {
      put(step * group_, b.load({*patches_, step * group_}, {dtype_, group_}));
    });
  }

  /// Returns where the inner loop finds each row of a tile.
  std::vector<Address> prepare_rows(Builder& b, const Point& point, const Sym& first,
                                    int height) const {
    if (patches_ || widened_) {
      b.loop("row", height, [&](const Sym& row) {
        const Point at = at_row(point, b.let("row", first + row, row_count_));
        widened_ ? widen(b, at, row, height) : gather(b, at, row * depth());
      });
    }
    return transformed(sequence(0, height), [&](int row) {
      return widened_   ? Address{*widened_, 2 * row}
             : patches_ ? Address{*patches_, row * depth()}
                        : start_of(0, at_row(point, first + row));
    });
  }

  void multiply(Builder& b, const Point& point, const Sym& first_row, int height) const {
    const std::vector<Address> rows = prepare_rows(b, point, first_row, height);
    for_each_vector(b, columns_.extent, width_, [&](const Sym& first, const Lanes& lanes) {
      const Address panel = start_of(1, point.with(columns_, first));
      const auto finish = [&](const Registers& sums, int column, const Lanes& of) {
        for (int row = 0; row < height; ++row) {
          const Point at = at_row(point, first_row + row).with(columns_, first + column + of.index);
          instantiate(b, f_.finish, at.bindings(), of,
                      {b.shuffle(sums[row], sequence(0, of.count()))});
        }
      };
      if (group_ > 1) return finish(sums_of_groups(b, rows, panel), 0, lanes);
      for (int column = 0;
           const Register& sums : sums_of_elements(b, rows[0], panel, lanes.count())) {
        const int count = std::min(lanes.count() - column, kColumnsOfPanel);
        finish({sums}, column, count == lanes.count() ? lanes : Lanes::of(count));
        column += count;
      }
    });
  }

  /// A vector for each row.
  Registers sums_of_groups(Builder& b, const std::vector<Address>& rows,
                           const Address& panel) const {
    const Register all =
        b.multiply_panel({rows, panel, width_, group_, steps_, layout_, widened_.has_value()});
    return transformed(sequence(0, rows.size()), [&](int row) {
      return b.shuffle(all, sequence(row * width_, (row + 1) * width_));
    });
  }

  /// Vectors that cover so many columns of one row.
  Registers sums_of_elements(Builder& b, const Address& row, const Address& panel,
                             int columns) const {
    const int lanes = lanes_ > 1 ? kColumnsOfPanel : columns;
    const auto sums = transformed(sequence(0, (columns + lanes - 1) / lanes), [&](int) {
      return loops::Variable(b.broadcast(loops::hold(b, f_.identity[0]), lanes));
    });
    const auto add = [&](const Sym& k) {
      const Register x = b.load({row.buffer, row.offset + k}, {dtype_});
      for (int i = 0; const loops::Variable& sum : sums) {
        const Register weights =
            b.load({panel.buffer, panel.offset + k * width_ + lanes * i++}, {dtype_, lanes});
        sum.set(dtype_ == sum.type().dtype ? fma(x, weights, sum.get())
                                           : b.dot(x, weights, sum.get()));
      }
    };
    const LongSums totals(b, sums, steps_, kLongestRunOfProducts);
    totals.for_each_run(steps_, kStepsInRound, [&](const Sym& start, const Sym& count) {
      short_loop(b, count, [&](const Sym& step) { add(start + step); });
    });
    totals.finish();
    return transformed(sums, std::mem_fn(&loops::Variable::get));
  }

  const Formulas& f_;
  DType dtype_;
  int width_;
  /// The elements of a row that one step multiplies.
  int group_;
  PanelProduct::Layout layout_;
  int lanes_;
  RowGatherer gatherer_;
  std::vector<Axis> batch_;
  std::vector<Axis> rows_;
  Axis columns_;
  Sym row_count_;
  Sym steps_;
  int height_;
  std::optional<loops::BufferId> patches_;
  std::optional<loops::BufferId> widened_;
};

}  // namespace

SmallPanel choose_small_panel(const Core& core, const Node& contraction, const Sym& rows,
                              const Sym& columns) {
  if (contraction.types[0].dtype == DType::F32 && core.lanes(DType::F32) > 1 &&
      columns.is_constant()) {
    const int64_t vectors =
        std::max<int64_t>(ceil_div(columns, kColumnsOfPanel).constant_term(), 1);
    const Sym in_panel = ceil_div(vectors, ceil_div(vectors, kMostVectorsOfFloats));
    return {static_cast<int>(in_panel.constant_term()) * kColumnsOfPanel, 1};
  }
  if (!multiplies_bytes(contraction)) return {kColumnsOfPanel, 1};
  const Shape& lhs = contraction.operands[0].shape();
  const Sym depth = product(part(lhs, lhs.size() - contraction.as<prim::Contract>()->reduce_rank));
  const int bytes = core.bytes_in_dot;
  if (bytes == kBytesInWord) {
    const bool widens_rows = provably_le(2, rows) && most_widened_rows(depth) >= 2;
    return {widens_rows ? kColumnsOfWidenedRows : kColumnsOfPanel, bytes, true};
  }
  // Half a vector can be loaded into wider lanes.
  const bool takes_half = bytes > kBytesInWord && provably_le(depth, bytes / 2);
  return {kColumnsOfPanel, takes_half ? bytes / 2 : bytes};
}

Work schedule_patches(const Job& job) {
  const PatchSchedule schedule(job);
  return {schedule.name(), product(schedule.units()), schedule.unit_cost(),
          std::bind_front(&PatchSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
