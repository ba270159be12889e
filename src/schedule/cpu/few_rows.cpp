// A matmul of a few rows with a right operand that isn't packed, as in decoding with weights that
// are inputs. Its time goes into fetching that operand, so it reads it once, in the order of
// memory.
//
// A unit is a strip of columns. Where their terms are consecutive, each result is a dot product.
// Otherwise the strip's rows are added to sums that stay in the first-level cache.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/unpacked_operand.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::Builder;
using loops::Lanes;
using loops::Register;
using loops::Registers;

constexpr int kColumnsOfDotProducts = 32;
constexpr int kColumnsAhead = 4;
constexpr int kRowsAddedAtOnce = 8;
constexpr int kRowsAhead = 16;

/// Memory serves a row's part of the strip in one burst. On a Zen 3, 768 columns take a fifth less
/// time than 128, but a few threads should each get a strip.
int columns_of_added_rows(const Sym& columns) {
  constexpr int64_t kFewestStrips = 4;
  constexpr int64_t kStep = 64;
  return std::clamp<int64_t>(estimate(ceil_div(columns, kFewestStrips * kStep)), 2, 12) * kStep;
}

class FewRows {
 public:
  explicit FewRows(const Job& job)
      : f_(job.formulas),
        rhs_(job),
        dtype_(f_.identity[0].dtype()),
        lanes_(job.lanes()),
        width_(rhs_.runs_along_depth() ? kColumnsOfDotProducts
                                       : columns_of_added_rows(job.stage.axes.back().extent)),
        batch_(part(job.stage.axes, 0, job.stage.matmul()->batch_rank)),
        rows_(part(job.stage.axes, batch_.size(), job.stage.axes.size() - 1)),
        columns_(job.stage.axes.back()),
        depth_(job.stage.reduction[0]),
        row_count_(product(extents_of(rows_))) {}

  Shape units() const {
    return joined(extents_of(batch_), Shape{ceil_div(columns_.extent, width_)});
  }

  Sym unit_cost() const { return (row_count_ + 1) * (depth_.extent + 1) * (width_ / lanes_); }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Sym first = digits.back() * width_;
    const Strip strip{enclosing.with(batch_, digits), first,
                      columns_.extent % width_ == 0 ? width_ : min(columns_.extent - first, width_),
                      new_sums(b)};
    rhs_.runs_along_depth() ? take_dot_products(b, strip) : add_rows(b, strip);
    b.loop("row", row_count_, [&](const Sym& row) {
      for_each_vector(b, strip.count, lanes_, [&](const Sym& i, const Lanes& lanes) {
        const Point at = at_row(strip.batch, row).with(columns_, first + i + lanes.index);
        instantiate(b, f_.finish, at.bindings(), lanes,
                    {b.load({strip.sums, row * width_ + i}, {dtype_, lanes.count()})});
      });
    });
  }

 private:
  struct Strip {
    Point batch;
    Sym first;
    Sym count;
    loops::BufferId sums;
  };

  loops::BufferId new_sums(Builder& b) const {
    return b.add_buffer({loops::Buffer::Space::Local, dtype_, kFewRows * width_});
  }
  Register zeros(Builder& b) const { return b.broadcast(b.literal({dtype_, 0}), lanes_); }
  Register load(Builder& b, const Address& from) const { return b.load(from, {dtype_, lanes_}); }

  Point at_row(const Point& point, const Sym& row) const {
    return point.with(rows_, delinearize(row, extents_of(rows_)));
  }

  Register lhs(Builder& b, const Point& row, const Sym& k, const Lanes& lanes = {}) const {
    const Register x = instantiate(b, f_.operands[0], row.with(depth_, k).bindings(), lanes)[0];
    // A row that only repeats one element comes as a scalar, which no mask has touched.
    return lanes.mask ? where(*lanes.mask, x, 0) : x;
  }

  void take_dot_products(Builder& b, const Strip& strip) const {
    const auto in_tiles = [&](int height, int width) {
      b.loop("columns", ceil_div(strip.count, width), [&](const Sym& column) {
        b.loop("rows", ceil_div(row_count_, height), [&](const Sym& row) {
          take_tile(b, strip, row * height, height, column * width, width);
        });
      });
    };
    b.branch(
        b.test(row_count_ - 3), [&] { in_tiles(4, 2); },
        [&] {
          b.branch(b.test(row_count_ - 2), [&] { in_tiles(2, 4); }, [&] { in_tiles(1, 4); });
        });
  }

  void take_tile(Builder& b, const Strip& strip, const Sym& top, int height, const Sym& left,
                 int width) const {
    const auto rows = transformed(sequence(0, height), [&](int i) {
      return at_row(strip.batch, b.let("row", min(top + i, row_count_ - 1), row_count_));
    });
    const Index columns = transformed(
        sequence(0, width), [&](int i) { return rhs_.clamped(b, strip.first + left + i); });
    const RegisterTile sums(height, width, [&](int, int) { return zeros(b); });
    const LongSums totals(b, sums.variables(), ceil_div(depth_.extent, lanes_));
    for_each_whole_vector(b, depth_.extent, lanes_, [&](const Sym& k, const Lanes& lanes) {
      totals.make_room();
      for (const Sym& column : columns) rhs_.prefetch(b, strip.batch, k, column + kColumnsAhead);
      sums.multiply_add(
          [&](int i) { return lhs(b, rows[i], k + lanes.index, lanes); },
          [&](int i) { return rhs_.load(b, strip.batch, k + lanes.index, columns[i], lanes); });
    });
    totals.finish();
    const auto add = [](const Registers& x, const Registers& y) { return Registers{x[0] + y[0]}; };
    for (int i = 0; i < height * width; ++i) {
      b.store({strip.sums, (top + i / width) * width_ + left + i % width},
              fold_lanes({sums.get(i / width, i % width)}, lanes_, add)[0]);
    }
  }

  void add_rows(Builder& b, const Strip& strip) const {
    const loops::BufferId totals = new_sums(b);
    const auto for_each_sum = [&](const std::function<void(const Address&, const Address&)>& body) {
      b.loop("vector", row_count_ * (width_ / lanes_),
             [&](const Sym& v) { body({strip.sums, v * lanes_}, {totals, v * lanes_}); });
    };
    for_each_sum([&](const Address& sum, const Address& total) {
      b.store(sum, zeros(b));
      b.store(total, zeros(b));
    });
    b.loop("run", ceil_div(depth_.extent, kLongestRun), [&](const Sym& run) {
      const Sym first = run * kLongestRun;
      const Sym count = b.let("count", min(depth_.extent - first, kLongestRun), kLongestRun + 1);
      const Sym rounds = count / kRowsAddedAtOnce;
      b.loop("round", rounds, [&](const Sym& i) {
        add_terms(b, strip, first + i * kRowsAddedAtOnce, kRowsAddedAtOnce);
      });
      b.loop("step", count % kRowsAddedAtOnce,
             [&](const Sym& i) { add_terms(b, strip, first + rounds * kRowsAddedAtOnce + i, 1); });
      for_each_sum([&](const Address& sum, const Address& total) {
        const Carried next = carry(load(b, total), load(b, sum));
        b.store(total, next.total);
        b.store(sum, next.rest);
      });
    });
    for_each_sum([&](const Address& sum, const Address& total) {
      b.store(sum, load(b, total) + load(b, sum));
    });
  }

  void add_terms(Builder& b, const Strip& strip, const Sym& k, int count) const {
    for_each_whole_vector(b, strip.count, lanes_, [&](const Sym& i, const Lanes& lanes) {
      const Registers terms = transformed(sequence(0, count), [&](int step) {
        rhs_.prefetch(b, strip.batch, k + step + kRowsAhead, strip.first + i);
        return rhs_.load(b, strip.batch, k + step, strip.first + i + lanes.index, lanes);
      });
      b.loop("row", row_count_, [&](const Sym& row) {
        const Address place{strip.sums, row * width_ + i};
        Register sum = load(b, place);
        for (int step = 0; step < count; ++step)
          sum = fma(lhs(b, at_row(strip.batch, row), k + step), terms[step], sum);
        b.store(place, sum);
      });
    });
  }

  const Formulas& f_;
  UnpackedOperand rhs_;
  DType dtype_;
  int lanes_;
  int width_;
  std::vector<Axis> batch_;
  std::vector<Axis> rows_;
  Axis columns_;
  Axis depth_;
  Sym row_count_;
};

}  // namespace

Work schedule_few_rows(const Job& job) {
  const FewRows schedule(job);
  return {"few rows", product(schedule.units()), schedule.unit_cost(),
          std::bind_front(&FewRows::emit, schedule)};
}

}  // namespace ingot::schedule
