// A block takes some of a head's queries past the keys, a few at a time, with an online softmax as
// on a CPU. Only the scores of those queries and keys ever exist, in shared memory. It skips
// the steps whose keys are hidden from all its queries.
#include <cmath>
#include <limits>

#include "base/vectors.hpp"
#include "loops/math.hpp"
#include "ops/softmax_product.hpp"
#include "schedule/attention.hpp"
#include "schedule/gpu/block_product.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::BufferId;
using loops::Builder;
using loops::Register;
using loops::Variable;

class GpuAttention {
 public:
  explicit GpuAttention(const Job& job)
      : job_(job),
        zeros_(job.stage.anchor->as<composites::SoftmaxProduct>()->zeros),
        heads_(part(job.stage.axes, 0, job.stage.axes.size() - 2)),
        queries_(job.stage.axes.end()[-2]),
        columns_(job.stage.axes.back()),
        keys_(job.stage.reduction[0]),
        depth_(job.stage.absorbed ? job.stage.reduction[1] : Axis{0, 0}),
        slice_(std::clamp<int64_t>((depth_.extent.constant_term() + 7) / 8 * 8, 8, kDeepestSlice)),
        result_{2, 2, 1,
                static_cast<int>(
                    std::min((columns_.extent.constant_term() + 15) / 16, kMostColumns / 16))} {}

  Work work() const {
    return {"attention", product(units()), 1, std::bind_front(&GpuAttention::emit, *this),
            kThreads};
  }

 private:
  /// Queries in a unit, and keys in a step.
  static constexpr int kSide = 32;
  static constexpr BlockShape kScoresShape{2, 2, 1, 2};
  static constexpr int kThreads = 128;
  /// So many threads share the softmax of one query.
  static constexpr int kParts = kThreads / kSide;
  static constexpr int64_t kDeepestSlice = 64;
  static constexpr int64_t kMostColumns = 128;

  struct Unit {
    Builder& b;
    Point head;
    Sym first_query;
    Sym first_column;
    BufferId queries;
    /// It holds keys, values and results in turn.
    BufferId others;
    BufferId scores;
    /// A number for each thread, and one for each query.
    BufferId of_threads;
    BufferId of_queries;
  };

  /// Where some of an axis lies in a tile.
  struct Span {
    const Axis& axis;
    Sym first;
    int count;
    int stride;
  };

  /// The steps from `first` up to `end`.
  struct Steps {
    Sym first;
    Sym end;
  };

  Shape units() const {
    return joined(extents_of(heads_), Shape{ceil_div(queries_.extent, kSide),
                                            ceil_div(columns_.extent, result_.columns())});
  }

  static int pitch(int depth) { return shared_pitch(DType::F32, depth); }
  static Register load(const Unit& u, const Address& at) { return u.b.load(at, {DType::F32}); }

  static Point clamped(const Unit& u, const Point& point, const Axis& axis, const Sym& at) {
    return point.with(axis, u.b.let("at", min(at, axis.extent - 1), axis.extent));
  }

  /// Copies a tile of an operand, with zeros past its ends.
  void fill(const Unit& u, const BlockProduct& user, BufferId tile, AttentionOperand which,
            const Span& outer, const Span& inner) const {
    Builder& b = u.b;
    share_out(b, kThreads, outer.count * inner.count, [&](const Sym& position) {
      const Index i = split_position(b, position, {outer.count, inner.count});
      const Point at = clamped(u, clamped(u, u.head, outer.axis, outer.first + i[0]), inner.axis,
                               inner.first + i[1]);
      const Register exists = b.test(outer.axis.extent - 1 - outer.first - i[0]) &
                              b.test(inner.axis.extent - 1 - inner.first - i[1]);
      const Register x = instantiate(b, job_.formulas.operands[which], at.bindings())[0];
      b.store({tile, i[0] * outer.stride + i[1] * inner.stride},
              user.as_operand(where(exists, x, 0)));
    });
  }

  /// Sets `found` in some thread if there is an outlier in `count` rows of an operand.
  void look_for_outliers(const Unit& u, const Variable& found, AttentionOperand which,
                         const Axis& rows, const Sym& first, const Sym& count,
                         const Axis& columns) const {
    Builder& b = u.b;
    const loops::Formula& operand = job_.formulas.operands[which];
    const auto look = [&](const Sym& row, const Sym& column) {
      const Point at =
          u.head.with(rows, b.let("at", first + row, rows.extent)).with(columns, column);
      found.set(where(is_outlier(instantiate(b, operand, at.bindings())[0]), 1, found.get()));
    };
    // Neighbouring threads read neighbouring elements.
    if (is_transposed(operand, rows, columns)) {
      return b.loop("column", columns.extent, [&](const Sym& column) {
        share_out(b, kThreads, count, [&](const Sym& row) { look(row, column); });
      });
    }
    share_out(b, kThreads, count * columns.extent, [&](const Sym& position) {
      look(position / columns.extent, b.let("column", position % columns.extent, columns.extent));
    });
  }

  /// The steps with a key that one of the unit's queries sees. All threads find the same.
  Steps steps_to_take(const Unit& u) const {
    Builder& b = u.b;
    const std::vector<loops::Formula>& operands = job_.formulas.operands;
    const Sym all = ceil_div(keys_.extent, kSide);
    if (operands.size() <= kRangeFirst || provably_le(all, 1)) return {0, all};

    const Sym queries = min(queries_.extent - u.first_query, kSide);
    const Variable first(b.evaluate(all));
    const Variable end(b.evaluate(0));
    b.loop("query", queries, [&](const Sym& i) {
      const Bindings at = clamped(u, u.head, queries_, u.first_query + i).bindings();
      const auto key = [&](AttentionOperand which) {
        return cast(instantiate(b, operands[which], at)[0], DType::I64);
      };
      first.set(minimum(first.get(), key(kRangeFirst) / kSide));
      end.set(maximum(end.get(), (key(kRangeEnd) + (kSide - 1)) / kSide));
    });
    const auto adopted = [&] {
      const Sym start = b.adopt("first", first.get(), all + 1);
      return Steps{start, b.adopt("end", end.get(), all + 1)};
    };

    const Register skips = greater(first.get(), 0) | less(end.get(), b.evaluate(all));
    const Variable found(b.literal({DType::F32, 0}));
    b.branch(skips, [&] {
      const Steps seen = adopted();
      const Sym rest = min(seen.end * kSide, keys_.extent);
      look_for_outliers(u, found, kQueries, queries_, u.first_query, queries, depth_);
      look_for_outliers(u, found, kKeys, keys_, 0, keys_.extent, depth_);
      look_for_outliers(u, found, kValues, keys_, 0, min(seen.first * kSide, keys_.extent),
                        columns_);
      look_for_outliers(u, found, kValues, keys_, rest, keys_.extent - rest, columns_);
    });
    b.store({u.of_threads, b.thread(kThreads)}, found.get());
    b.barrier();
    b.branch(skips, [&] {
      b.loop("other", kThreads,
             [&](const Sym& other) { found.set(found.get() + load(u, {u.of_threads, other})); });
    });
    b.barrier();
    first.set(where(greater(found.get(), 0), 0, first.get()));
    end.set(where(greater(found.get(), 0), b.evaluate(all), end.get()));
    return adopted();
  }

  /// `earlier` counts the steps that the unit has taken.
  void multiply_queries_by_keys(const Unit& u, const Sym& step, const Sym& earlier) const {
    Builder& b = u.b;
    const BlockProduct products(b, job_.core, kScoresShape, DType::F32, DType::F32);
    const Sym slices = ceil_div(depth_.extent, slice_);
    b.loop("slice", slices, [&](const Sym& slice) {
      const Span depth{depth_, slice * slice_, slice_, 1};
      // Queries of one slice stay where they are.
      b.branch(b.test(slices == 1 ? -earlier : 0), [&] {
        fill(u, products, u.queries, kQueries, {queries_, u.first_query, kSide, pitch(slice_)},
             depth);
      });
      fill(u, products, u.others, kKeys, {keys_, step * kSide, kSide, pitch(slice_)}, depth);
      b.barrier();
      products.add(u.queries, u.others, slice_);
      b.barrier();
    });
    products.for_each_sum([&](const Sym& query, const Sym& key, const Address& sum) {
      b.store({u.scores, query * pitch(kSide) + key}, load(u, sum));
    });
    b.barrier();
  }

  /// Turns the products into weights, and leaves in `of_queries` what earlier sums decay by.
  void weigh(const Unit& u, const BlockProduct& sums, const Sym& first_key, const Variable& largest,
             const Variable& total, const LongSums& weights) const {
    Builder& b = u.b;
    const Sym thread = b.thread(kThreads);
    const Sym query = thread / kParts;
    const auto for_each_own_score =
        [&](const std::function<void(const Sym&, const Address&)>& body) {
          b.loop("key", kSide / kParts, [&](const Sym& i) {
            const Sym key = i * kParts + thread % kParts;
            body(first_key + key, {u.scores, query * pitch(kSide) + key});
          });
        };
    // Both pass over a NaN, which goes only into the total.
    const auto raise = [&](Register x) {
      largest.set(where(greater(x, largest.get()), x, largest.get()));
    };
    const auto as_weight = [&](Register x) {
      return zeros_ == ZeroWeights::IfNan ? where(greater(x, 0), x, 0) : x;
    };

    const Register earlier = largest.get();
    const Point row = clamped(u, u.head, queries_, u.first_query + query);
    for_each_own_score([&](const Sym& key, const Address& place) {
      const Register formula = instantiate(
          b, job_.formulas.update, clamped(u, row, keys_, key).bindings(), {}, {load(u, place)})[0];
      const Register score = where(b.test(keys_.extent - 1 - key), formula, -HUGE_VAL);
      b.store(place, score);
      raise(score);
    });
    b.store({u.of_threads, thread}, largest.get());
    b.barrier();

    for (int i = 0; i < kParts; ++i) raise(load(u, {u.of_threads, query * kParts + i}));
    const Register decay = loops::exp_of_negative(earlier - largest.get());
    b.store({u.of_queries, query, std::nullopt, b.test(-(thread % kParts)).id()}, as_weight(decay));
    weights.scale(0, decay);
    weights.make_room(kSide / kParts);
    for_each_own_score([&](const Sym&, const Address& place) {
      const Register weight = loops::exp_of_negative(load(u, place) - largest.get());
      total.set(total.get() + weight);
      b.store(place, sums.as_operand(as_weight(weight)));
    });
  }

  void finish(const Unit& u, const BlockProduct& sums, const Variable& own_total) const {
    Builder& b = u.b;
    b.store({u.of_threads, b.thread(kThreads)}, own_total.get());
    sums.finish(u.others, [&](const Sym& row, const Sym& n, const Address& sum) {
      const Sym query = u.first_query + row;
      const Sym column = u.first_column + n;
      b.branch({queries_.extent - 1 - query, columns_.extent - 1 - column}, [&] {
        Register total = load(u, {u.of_threads, row * kParts});
        for (int i = 1; i < kParts; ++i) total = total + load(u, {u.of_threads, row * kParts + i});
        const Register factor = reciprocal_of_total(total, zeros_, keys_.extent);
        const Point at = clamped(u, clamped(u, u.head, queries_, query), columns_, column);
        instantiate(b, job_.formulas.finish, at.bindings(), {}, {load(u, sum) * factor});
      });
    });
  }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const auto shared = [&](int count) {
      return b.add_buffer({loops::Buffer::Space::Shared, DType::F32, count});
    };
    const Index digits = split_position(b, unit, units());
    const Unit u{b,
                 enclosing.with(heads_, digits),
                 digits.end()[-2] * kSide,
                 digits.back() * result_.columns(),
                 shared(kSide * pitch(slice_)),
                 shared(std::max({kSide * pitch(slice_), result_.columns() * pitch(kSide),
                                  result_.staged_sums()})),
                 shared(kSide * pitch(kSide)),
                 shared(kThreads),
                 shared(kSide)};
    const BlockProduct sums(b, job_.core, result_, DType::F32, DType::F32);
    // Not minus infinity, or keys that are all masked would give NaN.
    const Variable largest(b.literal({DType::F32, std::numeric_limits<float>::lowest()}));
    const Variable total(b.literal({DType::F32, 0}));
    const LongSums weights(b, {total}, ceil_div(keys_.extent, kParts));
    const LongSums results = sums.long_sums(keys_.extent);
    const Steps steps = steps_to_take(u);
    b.loop("step", steps.end - steps.first, [&](const Sym& earlier) {
      const Sym step = b.let("step", steps.first + earlier, ceil_div(keys_.extent, kSide));
      multiply_queries_by_keys(u, step, earlier);
      weigh(u, sums, step * kSide, largest, total, weights);
      fill(u, sums, u.others, kValues, {keys_, step * kSide, kSide, 1},
           {columns_, u.first_column, result_.columns(), pitch(kSide)});
      b.barrier();
      int which = 0;
      sums.for_each_sum([&](const Sym& query, const Sym&, const Address&) {
        results.scale(which++, load(u, {u.of_queries, query}));
      });
      results.make_room(kSide);
      sums.add(u.scores, u.others, kSide);
      b.barrier();
    });
    weights.finish();
    results.finish();
    finish(u, sums, total);
  }

  const Job& job_;
  ZeroWeights zeros_;
  std::vector<Axis> heads_;
  Axis queries_;
  Axis columns_;
  Axis keys_;
  Axis depth_;
  int slice_;
  BlockShape result_;
};

}  // namespace

Work schedule_gpu_attention(const Job& job) { return GpuAttention(job).work(); }

}  // namespace ingot::schedule
