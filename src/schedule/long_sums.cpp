#include "schedule/long_sums.hpp"

#include <cmath>

namespace ingot::schedule {
namespace {

/// So few runs lose too little between them to be worth compensating.
constexpr int64_t kMostPlainRuns = 32;

loops::Register zero_like(loops::Register x) {
  return x.builder().broadcast(x.literal({x.dtype(), 0}), x.lanes());
}

}  // namespace

Carried carry(loops::Register total, loops::Register partial) {
  // This is Knuth's TwoSum, which is exact whichever operand is the larger.
  const loops::Register sum = total + partial;
  const loops::Register taken = sum - total;
  const loops::Register lost_of_total = total - (sum - taken);
  const loops::Register rest = lost_of_total + (partial - taken);
  return {sum, where(less(abs(rest), HUGE_VAL), rest, 0)};
}

LongSums::LongSums(loops::Builder& b, std::vector<loops::Variable> partials, const Sym& terms,
                   int64_t longest_run)
    : b_(b),
      partials_(std::move(partials)),
      longest_run_(longest_run),
      compensates_(!provably_le(terms, kMostPlainRuns * longest_run)) {
  if (partials_.empty() || !is_float(partials_[0].type().dtype) || provably_le(terms, longest_run))
    return;
  for (const loops::Variable& partial : partials_) totals_.emplace_back(zero_like(partial.get()));
  pending_.emplace(b.literal({DType::I32, 0}));
}

void LongSums::make_room(const Sym& count) const {
  if (!pending_) return;
  const loops::Register more = cast(b_.evaluate(count), DType::I32);
  b_.branch(greater(pending_->get() + more, longest_run_), [&] { carry(); });
  pending_->set(pending_->get() + more);
}

void LongSums::for_each_run(const Sym& steps, int64_t alignment,
                            const std::function<void(const Sym&, const Sym&)>& body) const {
  if (!pending_) return body(0, steps);
  // Runs of one length keep a fixed sum's loops fixed.
  const Sym length =
      steps.is_constant()
          ? max(ceil_div(steps, max(ceil_div(steps, longest_run_), 1) * alignment), 1) * alignment
          : longest_run_;
  b_.loop("run", ceil_div(steps, length), [&](const Sym& run) {
    const Sym count = steps % length == 0 ? length : min(steps - run * length, length);
    make_room(count);
    body(run * length, count);
  });
}

void LongSums::carry() const {
  if (!pending_) return;
  for (size_t i = 0; i < totals_.size(); ++i) {
    const loops::Register total = totals_[i].get();
    const loops::Register partial = partials_[i].get();
    const Carried next = compensates_ ? schedule::carry(total, partial)
                                      : Carried{total + partial, zero_like(partial)};
    totals_[i].set(next.total);
    partials_[i].set(next.rest);
  }
  pending_->set(b_.literal({DType::I32, 0}));
}

void LongSums::scale(int which, loops::Register factor) const {
  partials_[which].set(partials_[which].get() * factor);
  if (pending_) totals_[which].set(totals_[which].get() * factor);
}

loops::Register LongSums::total(int which, loops::Register partial) const {
  return pending_ ? totals_[which].get() + partial : partial;
}

void LongSums::finish() const {
  for (size_t i = 0; i < totals_.size(); ++i) partials_[i].set(total(i, partials_[i].get()));
}

}  // namespace ingot::schedule
