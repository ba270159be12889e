#include <bit>

#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Lanes;

using loops::Registers;

/// Independent vectors of accumulators, to hide the latency of combining.
constexpr int64_t kMostChains = 4;

class RowReduction {
 public:
  explicit RowReduction(const Job& job)
      : f_(job.formulas),
        outer_(job.core.is_reproducible ? job.order.reduction
                                        : coalesce(job.order.reduction, f_.update.expressions())),
        inner_(take_innermost(outer_)),
        lanes_(std::bit_ceil<uint64_t>(std::clamp<int64_t>(
            range(inner_.extent).high, 1, job.core.partial_lanes(f_.identity[0].dtype())))),
        chains_(std::clamp<int64_t>(estimate(inner_.extent) / lanes_ / 2, 1, kMostChains)) {}

  Sym cost() const {
    return product(extents_of(outer_)) * ceil_div(inner_.extent, lanes_) * f_.update.cost() +
           std::bit_width<uint64_t>(lanes_) * f_.merge.cost() + f_.finish.cost();
  }

  void emit(Builder& b, const Point& row) const {
    const auto chains = transformed(sequence(0, chains_),
                                    [&](int) { return Accumulators(b, f_.identity, lanes_); });
    const LongSums sums =
        long_sums(b, f_, chains, product(extents_of(outer_)) * (rounds() + steps_after_rounds()));
    for_each_point(b, outer_, row, [&](const Point& point) { accumulate(b, point, chains, sums); });
    sums.finish();

    Registers total = chains[0].get();
    for (const Accumulators& chain : part(chains, 1)) total = merge(b, total, chain.get());
    total = fold_lanes(total, lanes_,
                       [&](const Registers& x, const Registers& y) { return merge(b, x, y); });
    instantiate(b, f_.finish, row.bindings(), {}, total);
  }

 private:
  Sym rounds() const { return inner_.extent / lanes_ / chains_; }
  Sym steps_after_rounds() const { return ceil_div(inner_.extent, lanes_) - rounds() * chains_; }

  Registers merge(Builder& b, const Registers& x, const Registers& y) const {
    return instantiate(b, f_.merge, {}, {}, joined(x, y));
  }

  void accumulate(Builder& b, const Point& point, const std::vector<Accumulators>& chains,
                  const LongSums& sums) const {
    const auto update = [&](const Accumulators& chain, const Sym& vector, const Lanes& lanes) {
      const Registers before = chain.get();
      Registers after =
          instantiate(b, f_.update, point.with(inner_, vector * lanes_ + lanes.index).bindings(),
                      lanes, before);
      for (size_t i = 0; lanes.mask && i < after.size(); ++i)
        after[i] = where(*lanes.mask, after[i], before[i]);
      chain.set(after);
    };
    const Lanes all = Lanes::of(lanes_);
    const Sym vectors = inner_.extent / lanes_;
    sums.for_each_run(rounds(), 1, [&](const Sym& first, const Sym& count) {
      b.loop("round", count, [&](const Sym& round) {
        for (int chain = 0; chain < chains_; ++chain)
          update(chains[chain], (first + round) * chains_ + chain, all);
      });
    });
    if (steps_after_rounds() != 0) sums.make_room(steps_after_rounds());
    b.loop("vector", vectors % chains_,
           [&](const Sym& i) { update(chains[0], rounds() * chains_ + i, all); });
    const Sym rest = inner_.extent % lanes_;
    b.branch(b.test(rest - 1), [&] {
      update(chains.back(), vectors, {all.index, test_lanes(b, rest - 1 - all.index, all)});
    });
  }

  const Formulas& f_;
  std::vector<Axis> outer_;
  Axis inner_;
  int lanes_;
  int chains_;
};

}  // namespace

Work schedule_row_reduction(const Job& job) {
  const RowReduction reduction(job);
  const Shape rows = extents_of(job.order.axes);
  return {"row reduction", product(rows), reduction.cost(),
          [=, &job](Builder& b, const Point& enclosing, const Sym& row) {
            reduction.emit(b, enclosing.with(job.order.axes, split_position(b, row, rows)));
          }};
}

}  // namespace ingot::schedule
