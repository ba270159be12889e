// A block takes 64 queries past the keys, a tile at a time, with an online softmax in its threads'
// registers. The values arrive while it scores the keys, and the next keys while it weighs the
// values. It skips the steps whose keys are hidden from all its queries.
#include <cmath>
#include <limits>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "ops/attention/softmax_product.hpp"
#include "ops/tf32.hpp"
#include "schedule/attention.hpp"
#include "schedule/gpu/block_product.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;
using loops::Registers;
using loops::Variable;

constexpr int kWarps = 4;
constexpr int kQueriesInUnit = 16 * kWarps;
/// So many neighbours share a query.
constexpr int kThreadsInRow = 4;
/// With less shared memory, it takes fewer keys and columns at a time.
constexpr int kAmpleBytes = 64 << 10;
constexpr int kBytesForPartners = 1 << 10;

/// The first of the axes that are all queries, as heads are that share their keys and values.
size_t first_query_axis(const Job& job) {
  const std::vector<loops::Formula>& operands = job.formulas.operands;
  const std::vector<Sym> shared =
      joined(operands[kValues].expressions(),
             job.stage.absorbed ? operands[kKeys].expressions() : Shape{});
  size_t first = job.stage.axes.size() - 2;
  const auto moves = [&](const Sym& x) {
    return depends_on(x, job.stage.axes[first - 1].variable);
  };
  while (first > 0 && std::ranges::none_of(shared, moves)) --first;
  return first;
}

Register fold_lanes(Register x, ScalarOp op) {
  for (int half = x.lanes() / 2; half > 0; half /= 2) {
    const Register low = x.builder().shuffle(x, sequence(0, half));
    x = compute(op, low, x.builder().shuffle(x, sequence(half, 2 * half)));
  }
  return x;
}

class GpuAttention {
 public:
  explicit GpuAttention(const Job& job)
      : job_(job),
        meaning_(*job.stage.anchor->as<composites::SoftmaxProduct>()),
        dtype_(job.stage.anchor->operands[kWeighedValues].dtype()),
        is_roomy_(job.core.shared_bytes >= kAmpleBytes),
        step_(std::min(slice_of(dtype_), is_roomy_ ? 64 : 32)),
        heads_(part(job.stage.axes, 0, first_query_axis(job))),
        query_axes_(part(job.stage.axes, heads_.size(), job.stage.axes.size() - 1)),
        column_axis_{job.stage.axes.back().variable,
                     job.stage.anchor->operands[kWeighedValues].dim(-1)},
        queries_(query_axes_, joined(job.formulas.update.expressions(),
                                     job.formulas.finish.expressions(), range_expressions())),
        columns_({column_axis_}, {}),
        keys_({job.stage.reduction[0]}, {}),
        values_(job, job.formulas.operands[kValues], dtype_, {column_axis_},
                {job.stage.reduction[0]}) {
    const int64_t most_columns = is_roomy_ ? 128 : 64;
    result_ = {kWarps, 1, 1,
               2 * static_cast<int>(
                       (std::min(column_axis_.extent.constant_term(), most_columns) + 15) / 16)};
    if (!job.stage.absorbed) return;
    const Axis& depth = job.stage.reduction[1];
    const DType dtype = job.stage.absorbed->operands[0].dtype();
    const int64_t room = job.core.shared_bytes - kBytesForPartners -
                         loops::Tile::kBytes * (kQueriesInUnit + most_columns);
    const int64_t slices = (depth.extent.constant_term() - 1) / slice_of(dtype) + 1;
    scoring_.emplace(
        Scoring{{job, job.formulas.operands[kQueries], dtype, query_axes_, {depth}},
                {job, job.formulas.operands[kKeys], dtype, {job.stage.reduction[0]}, {depth}},
                depth.extent,
                static_cast<int>(slices),
                slices * (kQueriesInUnit + 64) * loops::Tile::kBytes <= room});
  }

  Work work() const {
    const bool is_light = is_half(dtype_) && result_.columns() <= 64;
    return {dtype_ == DType::F32 ? "attention" : fmt::format("attention {}", dtype_),
            product(units()),
            1,
            std::bind_front(&GpuAttention::emit, *this),
            result_.threads(),
            is_light ? 3 : 2};
  }

 private:
  /// The product of queries and keys.
  struct Scoring {
    TiledOperand queries;
    TiledOperand keys;
    Sym depth;
    int slices;
    /// Otherwise each step copies both, a slice at a time.
    bool fits;
  };

  struct Unit {
    Builder& b;
    Point head;
    Sym first_query;
    Sym first_column;
    Tile queries;
    Tile keys;
    Tile weights;
    Tile values;
  };

  /// The softmax so far of one query. Each of its threads has a part of the total.
  struct Row {
    Variable largest;
    Variable total;
  };

  /// The steps from `first` up to `end`.
  struct Steps {
    Sym first;
    Sym end;
  };

  bool has_range() const { return job_.formulas.operands.size() > kRangeFirst; }

  std::vector<Sym> range_expressions() const {
    const std::vector<loops::Formula>& operands = job_.formulas.operands;
    return has_range()
               ? joined(operands[kRangeFirst].expressions(), operands[kRangeEnd].expressions())
               : Shape{};
  }

  Shape units() const {
    return joined(extents_of(heads_), Shape{ceil_div(queries_.extent(), kQueriesInUnit),
                                            ceil_div(columns_.extent(), result_.columns())});
  }

  /// The steps with a key that one of the unit's queries sees. Each warp finds the same.
  Steps steps_to_take(const Unit& u) const {
    Builder& b = u.b;
    const Sym all = ceil_div(keys_.extent(), step_);
    if (!has_range() || provably_le(all, 1)) return {0, all};
    const auto extreme = [&](AttentionOperand which, ScalarOp op) {
      const Registers keys = transformed(sequence(0, kQueriesInUnit / kWarp), [&](int turn) {
        const Sym query = u.first_query + turn * kWarp + b.thread(result_.threads()) % kWarp;
        const Point at = queries_.clamped(b, u.head, query);
        return instantiate(b, job_.formulas.operands[which], at.bindings())[0];
      });
      return cast(fold_threads(fold_lanes(b.pack(keys), op), kWarp, op), DType::I64);
    };
    const Sym first = b.adopt("first", extreme(kRangeFirst, ScalarOp::Min) / step_, all + 1);
    return {first,
            b.adopt("end", (extreme(kRangeEnd, ScalarOp::Max) + (step_ - 1)) / step_, all + 1)};
  }

  /// All slices of the depth, for the lines from `first` on.
  void copy_whole(const Unit& u, const TiledOperand& operand, const Tile& tiles,
                  const Sym& first) const {
    for (int i = 0; i < scoring_->slices; ++i)
      operand.copy(u.b, u.head, tiles[i], first, i * slice_of(operand.dtype()));
  }

  static void await_tiles(Builder& b) {
    b.end_copies();
    b.await_copies(0);
    b.barrier();
  }

  void start_to_score(const Unit& u, const BlockProduct& products, const Sym& first_key) const {
    const auto& [queries, keys, depth, slices, fits] = *scoring_;
    const int slice = slice_of(queries.dtype());
    if (fits) {
      for (int i = 0; i < slices; ++i) products.add(u.queries[i], u.keys[i], depth - i * slice);
      return;
    }
    u.b.loop("slice", slices, [&](const Sym& i) {
      queries.copy(u.b, u.head, u.queries, u.first_query, i * slice);
      keys.copy(u.b, u.head, u.keys, first_key, i * slice);
      await_tiles(u.b);
      products.add(u.queries, u.keys, depth);
      products.await();
      u.b.barrier();
    });
  }

  /// Of one of the thread's queries, run by run.
  Registers scores_of(const Unit& u, const BlockProduct& products, int own_row,
                      const Sym& first_key) const {
    Builder& b = u.b;
    const Point query = queries_.clamped(b, u.head, u.first_query + products.row(own_row));
    return transformed(sequence(0, products.runs_in_row()), [&](int run) {
      const Sym key = first_key + products.first_column(run);
      loops::Lanes lanes = products.lanes();
      const Register exist = keys_.exist(b, key, lanes);
      if (exist.lanes() > 1) lanes.mask = exist;
      const Register score =
          instantiate(b, job_.formulas.update, keys_.clamped(b, query, key, lanes).bindings(),
                      lanes, {products.sums(own_row, run)})[0];
      return b.broadcast(where(exist, score, -HUGE_VAL), lanes.count());
    });
  }

  /// A NaN goes only into the total.
  Register as_weight(Register x) const {
    return meaning_.zeros == ZeroWeights::IfNan ? where(greater(x, 0), x, 0) : x;
  }

  Register as_operand(Register weight) const {
    if (is_half(dtype_))
      return loops::lower(ScalarOp::Cast, dtype_, std::array{DType::F32}, {weight}, true);
    return job_.core.rounds_to_tf32 ? round_to_tf32(weight) : weight;
  }

  /// Stores a query's weights, and returns what its earlier sums decay by.
  Register weigh(const Unit& u, const BlockProduct& products, int own_row, const Registers& scores,
                 const Row& row, const LongSums& totals) const {
    Register largest = row.largest.get();
    for (const Register x : scores) largest = maximum(largest, fold_lanes(x, ScalarOp::Max));
    largest = fold_threads(largest, kThreadsInRow, ScalarOp::Max);
    const Register decay = exp(row.largest.get() - largest);
    row.largest.set(largest);
    totals.scale(own_row, decay);

    for (int run = 0; const Register score : scores) {
      const Register weights = exp(score - largest);
      row.total.set(row.total.get() + fold_lanes(weights, ScalarOp::Add));
      const Sym key = products.first_column(run++);
      loops::Address place = u.weights.place(u.b, products.row(own_row), key / chunk_of(dtype_));
      place.offset += key % chunk_of(dtype_);
      u.b.store(place, as_operand(as_weight(weights)));
    }
    return as_weight(decay);
  }

  void finish(const Unit& u, const BlockProduct& sums, const std::vector<Row>& rows) const {
    Builder& b = u.b;
    const loops::Lanes lanes = sums.lanes();
    const loops::BufferId factors =
        b.add_buffer({loops::Buffer::Space::Local, DType::F32, sums.rows_of_thread()});
    for (int i = 0; i < sums.rows_of_thread(); ++i) {
      const Register total = fold_threads(rows[i].total.get(), kThreadsInRow, ScalarOp::Add);
      b.store({factors, i}, meaning_.is_partial
                                ? total.literal({DType::F32, 1})
                                : reciprocal_of_total(total, meaning_.zeros, keys_.extent()));
      if (meaning_.is_partial)
        finish_partial(u, u.first_query + sums.row(i), {rows[i].largest.get(), total});
    }
    sums.finish(job_.formulas.finish, [&](const Sym& own_row, const Sym& own_run, Register values) {
      const Sym query = u.first_query + sums.row(own_row);
      const Sym column = u.first_column + sums.first_column(own_run);
      const Point at = columns_.clamped(b, queries_.clamped(b, u.head, query), column, lanes);
      const Register has_query = b.test(queries_.extent() - 1 - query);
      const Register results = values * b.load({factors, own_row}, {DType::F32});
      return loops::Instance{
          at.bindings(), {results}, has_query & columns_.exist(b, column, lanes)};
    });
  }

  /// Writes the columns after the values' own.
  void finish_partial(const Unit& u, const Sym& query, const Registers& more) const {
    Builder& b = u.b;
    const Sym in_row = b.thread(result_.threads()) % kThreadsInRow;
    b.branch({queries_.extent() - 1 - query, -in_row, -u.first_column}, [&] {
      for (int i = 0; const Register x : more) {
        const Point at = queries_.at(b, u.head, query).with(column_axis_, columns_.extent() + i++);
        instantiate(b, job_.formulas.finish, at.bindings(), {}, {x});
      }
    });
  }

  Unit unit_at(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    Unit u{b, enclosing.with(heads_, digits), digits.end()[-2] * kQueriesInUnit,
           digits.back() * result_.columns()};
    u.weights = allocate(b, {{}, dtype_, kQueriesInUnit});
    u.values = allocate(b, values_.tile(result_.columns(), chunk_of(dtype_)));
    u.keys = {{}, dtype_, step_, chunk_of(dtype_)};
    if (!scoring_) return u;
    const int count = scoring_->fits ? scoring_->slices : 1;
    u.queries = allocate(b, scoring_->queries.tile(kQueriesInUnit), count);
    u.keys = allocate(b, scoring_->keys.tile(step_, chunk_of(dtype_)), count);
    return u;
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Unit u = unit_at(b, enclosing, unit);
    const BlockProduct sums(b, job_.core, result_, dtype_, DType::F32, u.values.run);
    const std::vector<Row> rows = transformed(sequence(0, sums.rows_of_thread()), [&](int) {
      // Not minus infinity, or keys that are all masked would give NaN.
      return Row{Variable(b.literal({DType::F32, std::numeric_limits<float>::lowest()})),
                 Variable(b.literal({DType::F32, 0}))};
    });
    // A result of 16 bits can't show what a long sum loses.
    const Sym terms = is_half(dtype_) ? 1 : keys_.extent();
    const LongSums totals(b, transformed(rows, std::mem_fn(&Row::total)),
                          ceil_div(terms, kThreadsInRow));
    const LongSums results = sums.long_sums(terms);

    const Steps steps = steps_to_take(u);
    const auto start_keys = [&](const Sym& step) {
      if (scoring_ && scoring_->fits)
        b.branch(b.test(steps.end - 1 - step),
                 [&] { copy_whole(u, scoring_->keys, u.keys, step * step_); });
    };
    if (scoring_ && scoring_->fits)
      b.branch(b.test(steps.end - 1 - steps.first),
               [&] { copy_whole(u, scoring_->queries, u.queries, u.first_query); });
    start_keys(steps.first);

    b.loop("step", steps.end - steps.first, [&](const Sym& earlier) {
      const Sym step = b.let("step", steps.first + earlier, ceil_div(keys_.extent(), step_));
      const BlockProduct products(b, job_.core, {kWarps, 1, 1, step_ / 8}, u.keys.dtype, DType::F32,
                                  u.keys.run);
      await_tiles(b);
      if (scoring_) start_to_score(u, products, step * step_);
      values_.copy(b, u.head, u.values, u.first_column, step * step_);
      products.await();

      totals.make_room(step_ / kThreadsInRow);
      for (int i = 0, sum = 0; i < sums.rows_of_thread(); ++i) {
        const Register decay =
            weigh(u, products, i, scores_of(u, products, i, step * step_), rows[i], totals);
        for (int j = 0; j < 2 * result_.column_tiles; ++j) results.scale(sum++, decay);
      }
      results.make_room(step_);
      await_tiles(b);
      sums.add(u.weights, u.values, min(keys_.extent(), step_));
      start_keys(step + 1);
      sums.await();
    });
    totals.finish();
    results.finish();
    finish(u, sums, rows);
  }

  const Job& job_;
  const composites::SoftmaxProduct& meaning_;
  /// Of the values, and of the weights that they are multiplied by.
  DType dtype_;
  bool is_roomy_;
  /// The keys in a step.
  int step_;
  std::vector<Axis> heads_;
  std::vector<Axis> query_axes_;
  Axis column_axis_;
  FlatAxis queries_;
  FlatAxis columns_;
  FlatAxis keys_;
  TiledOperand values_;
  BlockShape result_{};
  std::optional<Scoring> scoring_;
};

}  // namespace

Work schedule_gpu_attention(const Job& job) { return GpuAttention(job).work(); }

}  // namespace ingot::schedule
