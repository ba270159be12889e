// A product with weights in groups, whose time goes into fetching those. A warp takes a few
// columns, and each of its threads every 32nd group, so together they read whole lines of codes.
#include <map>
#include <numeric>

#include "base/vectors.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/grouped_product.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;
using loops::Registers;
using loops::Variable;

constexpr int kBytesInWord = 4;

class GpuGrouped {
 public:
  explicit GpuGrouped(const Job& job)
      : f_(job.formulas),
        core_(job.core),
        anchor_(*job.stage.anchor),
        format_(anchor_.as<composites::GroupedProduct>()->format),
        has_float_rows_(anchor_.as<composites::GroupedProduct>()->multiplied == DType::F32),
        stride_(format_.planes().back().bytes),
        step_(std::gcd(stride_, loops::kChunkBytes)),
        rows_(part(job.stage.axes, 0, job.stage.axes.size() - 1)),
        columns_(job.stage.axes.back()),
        groups_(job.stage.reduction[0]),
        within_(job.stage.reduction[1]),
        row_count_(product(extents_of(rows_))),
        height_(std::clamp<int64_t>(range(row_count_).high, 1, kMostRows)) {}

  Work work() const {
    return {fmt::format("grouped int{}{} {}x{}", format_.bits, has_float_rows_ ? " to float" : "",
                        height_, kColumns),
            product(units()), 1, std::bind_front(&GpuGrouped::emit, *this), kWarp};
  }

 private:
  static constexpr int kColumns = 4;
  static constexpr int kMostRows = 4;

  /// The points of one group, and a sum for each row and column.
  struct Group {
    Builder& b;
    Sym number;
    std::vector<Point> rows;
    std::vector<Point> columns;
    const std::vector<Variable>& totals;
  };

  /// Neighbours take the same columns, which the cache then holds for them.
  Shape units() const {
    return {ceil_div(columns_.extent, kColumns), ceil_div(row_count_, height_)};
  }

  Point at_row(Builder& b, const Point& point, const Sym& row) const {
    return point.with(rows_, split_position(b, b.let("row", row, row_count_), extents_of(rows_)));
  }

  Register operand(Builder& b, GroupedOperand which, const Point& at,
                   const loops::Lanes& lanes = {}) const {
    return b.broadcast(instantiate(b, f_.operands[which], at.bindings(), lanes)[0], lanes.count());
  }

  /// A step's bytes of an operand, from the element `k` of a group on.
  Register words(Builder& b, GroupedOperand which, const Point& at, const Sym& k) const {
    const loops::Address from = f_.operands[which].addresses().at(0);
    return b.load({from.buffer, substitute(from.offset, at.with(within_, k).bindings())},
                  {DType::U32, step_ / kBytesInWord});
  }

  Registers parameters(const Group& g, GroupedOperand which) const {
    return transformed(g.columns, [&](const Point& column) {
      const auto load = [&](GroupedOperand part) { return operand(g.b, part, column); };
      return group_parameter(anchor_, which, g.number, load, core_);
    });
  }

  /// Gives each column's codes of the elements from `k` on, four in a word.
  void for_each_run(const Group& g,
                    const std::function<void(const Sym& k, const Registers& codes)>& visit) const {
    g.b.loop("step", stride_ / step_, [&](const Sym& step) {
      std::map<std::pair<int, int64_t>, Register> loaded;
      for (int which = 0; which < format_.codes_in_byte(); ++which) {
        visit(which * stride_ + step * step_, transformed(sequence(0, kColumns), [&](int j) {
                return codes_in(format_, which, [&](int64_t offset) {
                  if (!loaded.contains({j, offset}))
                    loaded.emplace(std::pair(j, offset),
                                   words(g.b, kWeightCodes, g.columns[j], step * step_ + offset));
                  return loaded.at({j, offset});
                });
              }));
      }
    });
  }

  /// The bytes of a word. They become the low bits of 2^23, as a conversion is slow.
  static Register as_floats(Register word) {
    Builder& b = word.builder();
    const Register bytes = b.pack(
        transformed(sequence(0, kBytesInWord), [&](int i) { return word >> (8 * i) & 0xff; }));
    return bitcast(bytes | 0x4b000000, DType::F32) - 0x1p23;
  }

  void add_floats(const Group& g) const {
    const Registers scales = parameters(g, kWeightScales);
    const Registers offsets = parameters(g, kWeightOffsets);
    const loops::Lanes lanes = loops::Lanes::of(kBytesInWord);
    for_each_run(g, [&](const Sym& k, const Registers& codes) {
      for (int word = 0; word < codes[0].lanes(); ++word) {
        const Registers rows = transformed(g.rows, [&](const Point& row) {
          return operand(g.b, kRows, row.with(within_, k + word * kBytesInWord + lanes.index),
                         lanes);
        });
        for (int j = 0; j < kColumns; ++j) {
          const Register weights =
              format_.weight(as_floats(g.b.shuffle(codes[j], {word})), scales[j], offsets[j]);
          for (int i = 0; i < std::ssize(rows); ++i) {
            const Variable& total = g.totals[i * kColumns + j];
            for (int lane = 0; lane < kBytesInWord; ++lane) {
              const Register x = g.b.shuffle(rows[i], {lane});
              const Register weight = g.b.shuffle(weights, {lane});
              total.set(fma(x, weight, total.get()));
            }
          }
        }
      }
    });
  }

  void add_integers(const Group& g) const {
    Builder& b = g.b;
    const auto sums = transformed(sequence(0, g.totals.size()), [&](int i) {
      return Variable(operand(b, kRowStarts, g.rows[i / kColumns]));
    });
    for_each_run(g, [&](const Sym& k, const Registers& codes) {
      const Registers rows =
          transformed(g.rows, [&](const Point& row) { return words(b, kRows, row, k); });
      for (int i = 0; i < std::ssize(sums); ++i) {
        for (int word = 0; word < codes[0].lanes(); ++word) {
          const Register x = b.shuffle(rows[i / kColumns], {word});
          const Register code = b.shuffle(codes[i % kColumns], {word});
          sums[i].set(b.dot(x, code, sums[i].get()));
        }
      }
    });
    const Registers scales = parameters(g, kWeightScales);
    const Registers offsets = parameters(g, kWeightOffsets);
    for (int i = 0; const Point& row : g.rows) {
      const Register row_scale = operand(b, kRowScales, row);
      const Register row_sum = cast(operand(b, kRowSums, row), DType::F32);
      for (int j = 0; j < kColumns; ++j, ++i) {
        const Register sum = cast(sums[i].get(), DType::F32);
        g.totals[i].set(
            format_.add_group(g.totals[i].get(), sum, row_sum, row_scale, scales[j], offsets[j]));
      }
    }
  }

  /// For as many rows as there are totals. The last row stands for those past it.
  void multiply(Builder& b, const Point& point, const Sym& first_row, const Sym& first_column,
                const std::vector<Variable>& totals) const {
    const int64_t terms = has_float_rows_ ? format_.group_size : format_.terms_in_group();
    const LongSums of_groups(b, totals, ceil_div(groups_.extent, kWarp) * terms,
                             kLongestRunOfProducts);
    share_out(b, kWarp, groups_.extent, [&](const Sym& number) {
      of_groups.make_room(terms);
      const Point at = point.with(groups_, number);
      const Group group{
          b, number,
          transformed(sequence(0, totals.size() / kColumns),
                      [&](int i) { return at_row(b, at, min(first_row + i, row_count_ - 1)); }),
          transformed(sequence(0, kColumns),
                      [&](int j) {
                        return at.with(columns_,
                                       b.let("at", min(first_column + j, columns_.extent - 1),
                                             columns_.extent));
                      }),
          totals};
      has_float_rows_ ? add_floats(group) : add_integers(group);
    });
    of_groups.finish();
  }

  void emit(Builder& b, const Point& point, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Sym first_column = digits[0] * kColumns;
    const Sym first_row = digits[1] * height_;
    const auto totals = transformed(sequence(0, height_ * kColumns),
                                    [&](int) { return Variable(b.literal({DType::F32, 0})); });
    // One row alone is how a token is decoded.
    b.branch(
        b.test(row_count_ - first_row - 2),
        [&] { multiply(b, point, first_row, first_column, totals); },
        [&] { multiply(b, point, first_row, first_column, part(totals, 0, kColumns)); });

    // Each of the first threads finishes one result.
    const Sym thread = b.thread(kWarp);
    const Register wholes = fold_threads(b.pack(transformed(totals, std::mem_fn(&Variable::get))),
                                         kWarp, ScalarOp::Add);
    Register own = b.shuffle(wholes, {0});
    for (int i = 1; i < wholes.lanes(); ++i) {
      const Register has_come = b.test(thread - i);
      own = where(has_come, b.shuffle(wholes, {i}), own);
    }
    const Sym column = first_column + thread % kColumns;
    const Sym row = first_row + thread / kColumns;
    b.branch({wholes.lanes() - 1 - thread, row_count_ - 1 - row, columns_.extent - 1 - column},
             [&] {
               const Point at =
                   at_row(b, point, row).with(columns_, b.let("at", column, columns_.extent));
               instantiate(b, f_.finish, at.bindings(), {}, {own});
             });
  }

  const Formulas& f_;
  const Core& core_;
  const Node& anchor_;
  BlockFormat format_;
  bool has_float_rows_;
  /// The bytes of a group's narrowest plane, and those of them that one load takes.
  int stride_;
  int step_;
  std::vector<Axis> rows_;
  Axis columns_;
  Axis groups_;
  Axis within_;
  Sym row_count_;
  int height_;
};

}  // namespace

Work schedule_gpu_grouped(const Job& job) { return GpuGrouped(job).work(); }

}  // namespace ingot::schedule
