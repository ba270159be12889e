// out[q, n] = sum over k of softmax(score(queries[q, :] . keys[k, :]))[k] * values[k, n]
//
// A unit is a block of one head's queries, and the keys pass it a block at a time. Each query keeps
// its largest score so far, and its sums relative to that, so the scores of only one register tile
// of queries ever exist. All operands are copied to scratch memory first, which costs little beside
// the products and lets them have any layout and formula.

#include <cmath>
#include <limits>

#include "base/vectors.hpp"
#include "loops/math.hpp"
#include "loops/memory_plan.hpp"
#include "ops/attention/softmax_product.hpp"
#include "schedule/attention.hpp"
#include "schedule/cpu/key_ranges.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/tile.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::BufferId;
using loops::Builder;
using loops::Lanes;
using loops::Register;
using loops::Registers;

constexpr int kVectorsInPanel = 2;
constexpr int kVectorsWeighedAtOnce = 4;
constexpr int64_t kMostInBlock = 256;
/// A block of queries, keys, values or results has at most about this many elements.
constexpr int64_t kElementsInBlock = 1 << 14;
/// Each block of keys is summed by itself. After so many, their sums are carried as LongSums does.
constexpr int64_t kPlainBlocks = 64;

/// Passes over a NaN, which spoils its own weight and so the sum anyway.
Register larger(Register x, Register y) { return where(greater(y, x), y, x); }

class AttentionSchedule {
 public:
  explicit AttentionSchedule(const Job& job)
      : f_(job.formulas),
        has_product_(job.stage.absorbed != nullptr),
        zeros_(job.stage.anchor->as<composites::SoftmaxProduct>()->zeros),
        lanes_(job.lanes()),
        row_lanes_(job.core.partial_lanes(DType::F32)),
        width_(kVectorsInPanel * lanes_),
        height_(tallest_tile(job.core, kVectorsInPanel)),
        heads_(part(job.stage.axes, 0, job.stage.axes.size() - 2)),
        queries_(job.stage.axes.end()[-2]),
        columns_(job.stage.axes.back()),
        keys_(job.stage.reduction[0]),
        depth_(has_product_ ? job.stage.reduction[1] : Axis{0, 0}),
        padded_depth_(padded(depth_.extent, lanes_)),
        padded_columns_(padded(columns_.extent, width_)) {
    // The blocks of keys decide how sums are rounded, as the lanes of a row do.
    const int row_width = kVectorsInPanel * row_lanes_;
    const Sym longest = max(padded(depth_.extent, row_lanes_), padded(columns_.extent, row_width));
    const Sym in_block = min(kElementsInBlock / longest, kMostInBlock);
    const Sym most_queries = padded(in_block, height_);
    keys_in_block_ = padded(in_block, row_width);
    const Sym blocks = max(ceil_div(queries_.extent, most_queries), 1);
    queries_in_block_ = max(padded(ceil_div(queries_.extent, blocks), height_), 1);

    const auto scratch = [&](const Sym& count) { return job.scratch(DType::F32, count); };
    query_rows_ = scratch(most_queries * padded_depth_);
    key_panels_ = scratch(keys_in_block_ * padded_depth_);
    value_panels_ = scratch(keys_in_block_ * padded_columns_);
    scores_ = scratch(height_ * keys_in_block_);
    largest_ = scratch(most_queries);
    new_largest_ = scratch(height_);
    totals_ = scratch(most_queries * row_lanes_);
    sums_ = scratch(most_queries * padded_columns_);
    if (!provably_le(keys_.extent, kPlainBlocks * keys_in_block_))
      carried_ = scratch(most_queries * (row_lanes_ + padded_columns_));
    if (f_.operands.size() > kRangeFirst) ranges_.emplace(job, height_, most_queries);
  }

  Shape units() const {
    return joined(extents_of(heads_), Shape{ceil_div(queries_.extent, queries_in_block_)});
  }

  Sym unit_cost() const {
    return queries_in_block_ * (keys_.extent + 1) * ((padded_depth_ + padded_columns_) / lanes_);
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Point head = enclosing.with(heads_, digits);
    const Span queries = block_of(b, queries_, digits.back(), queries_in_block_);
    b.loop("query", padded(queries.count, height_),
           [&](const Sym& i) { start(b, at(b, head, queries, i), i); });
    const auto seen = ranges_ ? std::optional(ranges_->find(b, head, queries.first, queries.count))
                              : std::nullopt;
    b.loop("block", ceil_div(keys_.extent, keys_in_block_), [&](const Sym& block) {
      within(b, block_of(b, keys_, block, keys_in_block_), seen, [&](const Span& keys, const Sym&) {
        if (has_product_) pack_keys(b, head, keys);
        pack_values(b, head, keys);
        b.loop("tile", ceil_div(queries.count, height_), [&](const Sym& tile) {
          const auto seen_by_tile =
              ranges_ ? std::optional(ranges_->of_tile(b, tile)) : std::nullopt;
          within(b, keys, seen_by_tile, [&](const Span& own, const Sym& place) {
            attend(b, head, queries, tile * height_, own, place,
                   [&](const Sym& query) { prefetch_next(b, enclosing, unit, block, query); });
          });
        });
      });
    });
    b.loop("query", queries.count, [&](const Sym& i) { finish(b, at(b, head, queries, i), i); });
  }

 private:
  struct Span {
    const Axis& axis;
    Sym first;
    Sym count;
  };

  /// Where the elements of a product's matrices are.
  struct Product {
    Sym depth;
    Sym vectors;
    std::function<Address(int row, const Sym& k)> lhs;
    std::function<Address(const Sym& k, const Sym& column)> rhs;
    std::function<Address(int row, const Sym& column)> result;
    bool adds_to_result;
  };

  static Sym padded(const Sym& size, int unit) { return ceil_div(size, unit) * unit; }

  static Span block_of(Builder& b, const Axis& axis, const Sym& block, const Sym& size) {
    const Sym first = b.let("first", block * size, axis.extent);
    return {axis, first, b.let("count", min(axis.extent - block * size, size), size + 1)};
  }

  /// Runs `body` on the part of some keys that lies in a range, if there is any, and on the place
  /// of that part among them. It starts with a whole panel, and ends with a whole vector if it can.
  void within(Builder& b, const Span& keys, const std::optional<KeyRanges::Range>& range,
              const std::function<void(const Span&, const Sym& place)>& body) const {
    if (!range) return body(keys, 0);
    b.branch({range->end - 1 - keys.first, keys.first + keys.count - 1 - range->first}, [&] {
      const int unit = std::max(width_, row_lanes_);
      const Sym place =
          b.let("panel", max(range->first - keys.first, 0) / unit, keys_in_block_ / unit) * unit;
      const Sym end = min(padded(range->end - keys.first, row_lanes_), keys.count);
      body({keys.axis, b.let("first", keys.first + place, keys.axis.extent),
            b.let("count", end - place, keys_in_block_ + 1)},
           place);
    });
  }

  /// Past the span's end, its last element fills the tile.
  static Point at(Builder& b, const Point& point, const Span& span, const Sym& i) {
    return point.with(span.axis,
                      b.let("at", span.first + min(i, span.count - 1), span.axis.extent));
  }

  static Register vector_of(Builder& b, double value, int lanes) {
    return b.broadcast(b.literal({DType::F32, value}), lanes);
  }
  Register load(Builder& b, const Address& from) const {
    return b.load(from, {DType::F32, lanes_});
  }
  Register load_of_row(Builder& b, const Address& from) const {
    return b.load(from, {DType::F32, row_lanes_});
  }

  Register operand(Builder& b, AttentionOperand which, const Point& point, const Axis& along,
                   const Sym& first, const Lanes& lanes) const {
    const Point at = point.with(along, first + lanes.index);
    return b.broadcast(instantiate(b, f_.operands[which], at.bindings(), lanes)[0], lanes_);
  }

  Address in_panels(BufferId panels, const Sym& depth, const Sym& k, const Sym& column) const {
    return {panels, (column / width_ * depth + k) * width_ + column % width_};
  }
  Address score_at(const Sym& row, const Sym& key) const {
    return {scores_, row * keys_in_block_ + key};
  }
  Address sum_at(const Sym& query, const Sym& column) const {
    return {sums_, query * padded_columns_ + column};
  }
  Address total_at(const Sym& query) const { return {totals_, query * row_lanes_}; }

  void for_each_sum(Builder& b, const Sym& query,
                    const std::function<void(const Address&)>& body) const {
    b.loop("vector", ceil_div(columns_.extent, lanes_),
           [&](const Sym& v) { body(sum_at(query, v * lanes_)); });
  }

  /// Visits a query's total and its sums, each with what has been carried out of it, if there are
  /// more than a few blocks in so many keys.
  void for_each_carried(Builder& b, const Sym& query, const Sym& keys,
                        const std::function<void(const Address& partial, const Address& carried,
                                                 bool is_total)>& body) const {
    if (!carried_) return;
    b.branch(b.test(keys - kPlainBlocks * keys_in_block_ - 1), [&] {
      const Sym row = query * (row_lanes_ + padded_columns_);
      for (int lane = 0; lane < row_lanes_; lane += lanes_)
        body({totals_, total_at(query).offset + lane}, {*carried_, row + lane}, true);
      for_each_sum(b, query, [&](const Address& sum) {
        body(sum, {*carried_, row + row_lanes_ + sum.offset - sum_at(query, 0).offset}, false);
      });
    });
  }

  void start(Builder& b, const Point& query, const Sym& i) const {
    for_each_whole_vector(b, depth_.extent, lanes_, [&](const Sym& d, const Lanes& lanes) {
      b.store({query_rows_, i * padded_depth_ + d}, operand(b, kQueries, query, depth_, d, lanes));
    });
    // Not minus infinity, or a block that is all masked would give NaN.
    b.store({largest_, i}, b.literal({DType::F32, std::numeric_limits<float>::lowest()}));
    b.store(total_at(i), vector_of(b, 0, row_lanes_));
    for_each_sum(b, i, [&](const Address& sum) { b.store(sum, vector_of(b, 0, lanes_)); });
    for_each_carried(b, i, keys_.extent, [&](const Address&, const Address& carried, bool) {
      b.store(carried, vector_of(b, 0, lanes_));
    });
  }

  void pack_keys(Builder& b, const Point& head, const Span& keys) const {
    if (is_transposed(f_.operands[kKeys], keys_, depth_)) {
      return b.loop("d", depth_.extent, [&](const Sym& d) {
        for_each_whole_vector(b, keys.count, lanes_, [&](const Sym& key, const Lanes& lanes) {
          b.store(in_panels(key_panels_, padded_depth_, d, key),
                  operand(b, kKeys, head.with(depth_, d), keys_, keys.first + key, lanes));
        });
      });
    }
    b.loop("vector", ceil_div(keys.count, lanes_), [&](const Sym& v) {
      const auto square = transformed(sequence(0, lanes_),
                                      [&](int i) { return at(b, head, keys, v * lanes_ + i); });
      for_each_whole_vector(b, depth_.extent, lanes_, [&](const Sym& d, const Lanes& lanes) {
        const Registers columns = transposed(transformed(
            square, [&](const Point& key) { return operand(b, kKeys, key, depth_, d, lanes); }));
        for (int i = 0; i < lanes_; ++i)
          b.store(in_panels(key_panels_, padded_depth_, d + i, v * lanes_), columns[i]);
      });
    });
  }

  void pack_values(Builder& b, const Point& head, const Span& keys) const {
    b.loop("key", keys.count, [&](const Sym& i) {
      const Point key = at(b, head, keys, i);
      for_each_whole_vector(b, columns_.extent, lanes_, [&](const Sym& n, const Lanes& lanes) {
        b.store(in_panels(value_panels_, keys_in_block_, i, n),
                operand(b, kValues, key, columns_, n, lanes));
      });
    });
  }

  /// Row `i` of the operands that are copied next. Their rows lie far apart, so hardware doesn't.
  void prefetch_next(Builder& b, const Point& enclosing, const Sym& unit, const Sym& block,
                     const Sym& i) const {
    const auto prefetch = [&](AttentionOperand which, const Point& row, const Axis& along) {
      for (const Address& address :
           which < f_.operands.size() ? f_.operands[which].addresses() : std::vector<Address>{}) {
        if (address.displacement || slope(address.offset, along.variable) != 1 ||
            !depends_on(address.offset, (which == kQueries ? queries_ : keys_).variable))
          continue;
        for (int64_t at = 0; at < along.extent.constant_term();
             at += loops::kBufferAlignment / sizeof(float))
          b.prefetch({address.buffer, substitute(address.offset, row.with(along, at).bindings())});
      }
    };
    const auto prefetch_key = [&](const Point& key) {
      prefetch(kKeys, key, depth_);
      prefetch(kValues, key, columns_);
    };
    const Sym next_key = (block + 1) * keys_in_block_;
    b.branch(
        b.test(keys_.extent - 1 - next_key),
        [&] {
          prefetch_key(
              enclosing.with(heads_, delinearize(unit, units())).with(keys_, next_key + i));
        },
        [&] {
          const Index digits = delinearize(unit + 1, units());
          const Point head = enclosing.with(heads_, digits);
          prefetch(kQueries, head.with(queries_, digits.back() * queries_in_block_ + i), depth_);
          prefetch_key(head.with(keys_, i));
        });
  }

  /// Takes a tile of the block's queries, from `first`, past some keys, which lie at `place` in the
  /// panels.
  void attend(Builder& b, const Point& head, const Span& queries, const Sym& first,
              const Span& keys, const Sym& place,
              const std::function<void(const Sym& query)>& prefetch) const {
    const Sym rows = b.let("rows", min(queries.count - first, height_), height_ + 1);
    if (has_product_) {
      multiply(b, rows,
               {depth_.extent, ceil_div(keys.count, lanes_),
                [&](int row, const Sym& d) {
                  return Address{query_rows_, (first + row) * padded_depth_ + d};
                },
                [&](const Sym& d, const Sym& key) {
                  return in_panels(key_panels_, padded_depth_, d, place + key);
                },
                [&](int row, const Sym& key) { return score_at(row, key); }, false});
    }
    // In two loops, so that one row's chain of latencies overlaps the next row's.
    b.loop("row", rows, [&](const Sym& row) {
      score(b, at(b, head, queries, first + row), row, first + row, keys);
    });
    b.loop("row", rows, [&](const Sym& row) {
      prefetch(first + row);
      weigh(b, row, first + row, keys);
    });
    multiply(b, rows,
             {keys.count, ceil_div(columns_.extent, lanes_),
              [&](int row, const Sym& key) { return score_at(row, key); },
              [&](const Sym& key, const Sym& n) {
                return in_panels(value_panels_, keys_in_block_, place + key, n);
              },
              [&](int row, const Sym& n) { return sum_at(first + row, n); }, true});
  }

  void multiply(Builder& b, const Sym& rows, const Product& p) const {
    const auto tile = [&](int height, const Sym& first_column, int vectors) {
      const auto column = [&](int v) { return first_column + v * lanes_; };
      const RegisterTile sums(height, vectors, [&](int, int) { return vector_of(b, 0, lanes_); });
      unrolled_loop(b, p.depth, 2, [&](const Sym& k) {
        sums.multiply_add([&](int row) { return b.load(p.lhs(row, k), {DType::F32}); },
                          [&](int v) { return load(b, p.rhs(k, column(v))); });
      });
      for (int i = 0; i < height * vectors; ++i) {
        const Address place = p.result(i / vectors, column(i % vectors));
        const Register sum = sums.get(i / vectors, i % vectors);
        b.store(place, p.adds_to_result ? load(b, place) + sum : sum);
      }
    };
    const auto all_columns = [&](int height) {
      const Sym panels = p.vectors / kVectorsInPanel;
      b.loop("panel", panels,
             [&](const Sym& panel) { tile(height, panel * width_, kVectorsInPanel); });
      b.branch(b.test(p.vectors % kVectorsInPanel - 1), [&] { tile(height, panels * width_, 1); });
    };
    b.branch(
        b.test(rows - height_ / 2 - 1), [&] { all_columns(height_); },
        [&] {
          b.branch(b.test(rows - 2), [&] { all_columns(height_ / 2); }, [&] { all_columns(1); });
        });
  }

  /// Turns a row of products into scores, and finds the largest.
  void score(Builder& b, const Point& point, const Sym& row, const Sym& query,
             const Span& keys) const {
    const loops::Variable largest(b.broadcast(b.load({largest_, query}, {DType::F32}), row_lanes_));
    for_each_whole_vector(b, keys.count, row_lanes_, [&](const Sym& key, const Lanes& lanes) {
      const Point at = point.with(keys_, keys.first + key + lanes.index);
      Register x =
          instantiate(b, f_.update, at.bindings(), lanes, {load_of_row(b, score_at(row, key))})[0];
      if (lanes.mask) x = where(*lanes.mask, x, -HUGE_VAL);
      b.store(score_at(row, key), b.broadcast(x, row_lanes_));
      largest.set(larger(largest.get(), x));
    });
    b.store({new_largest_, row},
            fold_lanes({largest.get()}, row_lanes_, [](const auto& x, const auto& y) {
              return Registers{larger(x[0], y[0])};
            })[0]);
  }

  /// Turns a row of scores into weights, and makes the earlier sums relative to its largest.
  void weigh(Builder& b, const Sym& row, const Sym& query, const Span& keys) const {
    // A NaN goes only into the total, so that a row of them can end as 0 times the values.
    const auto as_weight = [&](Register x) {
      return zeros_ == ZeroWeights::IfNan ? where(greater(x, 0), x, 0) : x;
    };
    const Register largest = b.load({new_largest_, row}, {DType::F32});
    const Register decay =
        loops::exp_of_negative(b.load({largest_, query}, {DType::F32}) - largest);
    b.store({largest_, query}, largest);
    const loops::Variable total(vector_of(b, 0, row_lanes_));
    const auto weigh_vectors = [&](const Sym& first, int count) {
      const Address place = score_at(row, first * row_lanes_);
      const Register weights =
          loops::exp_of_negative(b.load(place, {DType::F32, count * row_lanes_}) - largest);
      b.store(place, as_weight(weights));
      for (int v = 0; v < count; ++v)
        total.set(total.get() + b.shuffle(weights, sequence(v * row_lanes_, (v + 1) * row_lanes_)));
    };
    // Several vectors at once overlap their chains of operations.
    const int at_once = std::max(kVectorsWeighedAtOnce * lanes_ / row_lanes_, 1);
    const Sym vectors = ceil_div(keys.count, row_lanes_);
    const Sym rounds = vectors / at_once;
    b.loop("round", rounds, [&](const Sym& i) { weigh_vectors(i * at_once, at_once); });
    b.loop("vector", vectors % at_once,
           [&](const Sym& i) { weigh_vectors(rounds * at_once + i, 1); });
    b.store(total_at(query), fma(load_of_row(b, total_at(query)), decay, total.get()));
    b.branch(b.test(keys.first - 1), [&] {
      for_each_sum(b, query,
                   [&](const Address& sum) { b.store(sum, load(b, sum) * as_weight(decay)); });
    });
    for_each_carried(b, query, keys.first + 1,
                     [&](const Address& partial, const Address& carried, bool is_total) {
                       const Register earlier =
                           load(b, carried) * (is_total ? decay : as_weight(decay));
                       const auto [sum, rest] = carry(earlier, load(b, partial));
                       b.store(carried, sum);
                       b.store(partial, rest);
                     });
  }

  void finish(Builder& b, const Point& point, const Sym& query) const {
    for_each_carried(b, query, keys_.extent,
                     [&](const Address& partial, const Address& carried, bool) {
                       b.store(partial, load(b, carried) + load(b, partial));
                     });
    const Register total =
        fold_lanes({load_of_row(b, total_at(query))}, row_lanes_,
                   [](const auto& x, const auto& y) { return Registers{x[0] + y[0]}; })[0];
    const Register factor = reciprocal_of_total(total, zeros_, keys_.extent);
    for_each_vector(b, columns_.extent, lanes_, [&](const Sym& n, const Lanes& lanes) {
      instantiate(b, f_.finish, point.with(columns_, n + lanes.index).bindings(), lanes,
                  {b.load(sum_at(query, n), {DType::F32, lanes.count()}) * factor});
    });
  }

  const Formulas& f_;
  bool has_product_;
  ZeroWeights zeros_;
  int lanes_;
  /// Of the vectors along a row of scores, which may each take several registers.
  int row_lanes_;
  /// Of a register tile.
  int width_;
  int height_;
  std::vector<Axis> heads_;
  Axis queries_;
  Axis columns_;
  Axis keys_;
  Axis depth_;
  Sym padded_depth_;
  Sym padded_columns_;
  Sym queries_in_block_;
  Sym keys_in_block_;

  BufferId query_rows_;
  BufferId key_panels_;
  BufferId value_panels_;
  BufferId scores_;
  BufferId largest_;
  BufferId new_largest_;
  /// Of the weights, with a vector for each query.
  BufferId totals_;
  BufferId sums_;
  std::optional<BufferId> carried_;
  std::optional<KeyRanges> ranges_;
};

}  // namespace

Work schedule_attention(const Job& job) {
  const AttentionSchedule schedule(job);
  return {"attention", product(schedule.units()), schedule.unit_cost(),
          std::bind_front(&AttentionSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
