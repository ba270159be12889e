// A row's keys pass in vectors, and those that may be among the first few join a list of
// candidates. Each time that the list is full, it is sorted and cut, and its last key keeps more of
// the rest out. A short list is sorted by comparing all pairs, and a long one a byte at a time,
// from the lowest.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/sorting.hpp"

namespace ingot::schedule {
namespace {

using loops::BufferId;
using loops::Builder;
using loops::Lanes;
using loops::Register;
using loops::Variable;

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
/// Up to so many vectors, comparing all pairs is quicker than four passes over the digits' counts.
constexpr int kMostVectorsRanked = 12;
/// For so few, the list is sorted with each new candidate, which keeps the most of the rest out.
constexpr int64_t kFewWanted = 16;

class RadixSort {
 public:
  explicit RadixSort(const Job& job)
      : f_(job.formulas),
        along_(job.stage.reduction[0]),
        count_(job.stage.anchor->as<prim::Sort>()->count),
        key_type_(job.stage.anchor->operands[0].dtype()),
        lanes_(job.core.lanes(key_type_)),
        half_(min(2 * count_ + kSpareCandidates, along_.extent) + lanes_),
        keys_(job.scratch(key_type_, 2 * half_)),
        positions_(job.scratch(DType::I32, 2 * half_)),
        counts_(job.scratch(DType::I32, kDigits)),
        vector_(job.scratch(key_type_, lanes_)) {}

  Sym cost() const { return along_.extent * 4 + count_ * 40; }

  void emit(Builder& b, const Point& row) const {
    const Variable held(b.evaluate(0));
    const Variable sorted(b.evaluate(0));
    const Variable limit(b.literal(Scalar::highest(key_type_)));
    const Register count = b.evaluate(count_);
    const Register full =
        where(b.test(kFewWanted - count_), count, b.evaluate(2 * count_ + kSpareCandidates));
    b.loop("vector", ceil_div(along_.extent, lanes_), [&](const Sym& vector) {
      const Sym first = vector * lanes_;
      const Register keys = load_keys(b, row, first);
      b.branch(b.any_lane(less_equal(keys, limit.get())),
               [&] { add_candidates(b, keys, first, limit.get(), held); });
      const Register is_due =
          greater_equal(held.get(), full) | b.test(first + lanes_ - along_.extent);
      b.branch(is_due & greater(held.get(), sorted.get()), [&] {
        const Variable half(b.evaluate(half_));
        b.branch(
            less_equal(held.get(), std::max<int64_t>(kMostVectorsRanked * lanes_, 2 * kFewWanted)),
            [&] { sort_by_ranks(b, held.get()); },
            [&] { half.set(sort_by_digits(b, held.get())); });
        for_each(b, b.evaluate(0), count,
                 [&](Register i) { put(b, i, item_at(b, half.get() + i)); });
        held.set(count);
        sorted.set(count);
        // A later key that equals the last is behind it too.
        limit.set(maximum(b.load({keys_, count_ - 1}, {key_type_}),
                          Scalar::lowest(key_type_).to_int() + 1) -
                  1);
      });
    });
    b.loop("k", count_, [&](const Sym& k) {
      instantiate(b, f_.finish, row.with(along_, k).bindings(), {},
                  {cast(b.load({positions_, k}, {DType::I32}), DType::I64)});
    });
  }

 private:
  struct Item {
    Register key;
    Register position;
  };

  Item item_at(Builder& b, Register place) const {
    const Register key = b.load({keys_, 0, place.id()}, {key_type_});
    return {key, b.load({positions_, 0, place.id()}, {DType::I32})};
  }

  void put(Builder& b, Register place, const Item& item) const {
    b.store({keys_, 0, place.id()}, item.key);
    b.store({positions_, 0, place.id()}, item.position);
  }

  static void for_each(Builder& b, Register first, Register end,
                       const std::function<void(Register)>& body) {
    count_up(b, first, end, [&](Register i) {
      body(i);
      return i + 1;
    });
  }

  Register load_keys(Builder& b, const Point& row, const Sym& first) const {
    const Variable keys(b.broadcast(b.literal({key_type_, 0}), lanes_));
    const auto load = [&](const Lanes& lanes) {
      keys.set(instantiate(b, f_.operands[0], row.with(along_, first + lanes.index).bindings(),
                           lanes)[0]);
    };
    b.branch(
        b.test(along_.extent - first - lanes_), [&] { load(Lanes::of(lanes_)); },
        [&] {
          Lanes tail = Lanes::of(lanes_);
          tail.mask = test_lanes(b, along_.extent - first - 1 - tail.index, tail);
          load(tail);
        });
    return keys.get();
  }

  /// It has no branch for each key, since that couldn't be predicted.
  void add_candidates(Builder& b, Register keys, const Sym& first, Register limit,
                      const Variable& held) const {
    b.store({vector_, 0}, keys);
    b.loop("lane", min(along_.extent - first, lanes_), [&](const Sym& lane) {
      const Register key = b.load({vector_, lane}, {key_type_});
      put(b, held.get(), {key, cast(b.evaluate(first + lane), DType::I32)});
      held.set(held.get() + cast(less_equal(key, limit), DType::I64));
    });
  }

  /// An item's place is the count of those that go before it. They end in the second half.
  void sort_by_ranks(Builder& b, Register length) const {
    const Register zero = b.evaluate(0);
    const Register ramp =
        b.pack(transformed(sequence(0, lanes_), [&](int i) { return b.literal({DType::I32, i}); }));
    count_up(b, zero, length, [&](Register first) {
      const Register keys = b.load({keys_, 0, first.id()}, {key_type_, lanes_});
      const Register places = ramp + cast(first, DType::I32);
      const Variable ranks(b.broadcast(b.literal({DType::I32, 0}), lanes_));
      for_each(b, zero, length, [&](Register i) {
        const Register key = item_at(b, i).key;
        const Register is_before =
            less(key, keys) | (equal(key, keys) & less(cast(i, DType::I32), places));
        ranks.set(where(is_before, ranks.get() + 1, ranks.get()));
      });
      b.store({counts_, 0, first.id()}, ranks.get());
      return first + lanes_;
    });
    for_each(b, zero, length, [&](Register i) {
      const Register rank = b.load({counts_, 0, i.id()}, {DType::I32});
      put(b, b.evaluate(half_) + cast(rank, DType::I64), item_at(b, i));
    });
  }

  /// Each pass reads one half of the memory, and writes the other. It skips a digit that all share.
  /// The result is where the sorted half starts.
  Register sort_by_digits(Builder& b, Register length) const {
    const Register zero = b.evaluate(0);
    const Variable differences(b.literal({key_type_, 0}));
    const Register any_key = item_at(b, zero).key;
    for_each(b, zero, length, [&](Register i) {
      differences.set(differences.get() | (item_at(b, i).key ^ any_key));
    });

    const Variable from(zero);
    b.loop("digit", 8 * size_of(key_type_) / kDigitBits, [&](const Sym& nth) {
      const Register shift = cast(b.evaluate(nth * kDigitBits), key_type_);
      b.branch(not_equal(differences.get() >> shift & (kDigits - 1), 0), [&] {
        const Register to = b.evaluate(half_) - from.get();
        distribute(b, from.get(), to, length, shift);
        from.set(to);
      });
    });
    return from.get();
  }

  void distribute(Builder& b, Register from, Register to, Register length, Register shift) const {
    // Counts the key's digit, and gives the count so far. Negative keys come first.
    const auto tally = [&](Register key) {
      const Register digit =
          cast((key ^ key.literal(Scalar::lowest(key_type_))) >> shift & (kDigits - 1), DType::I64);
      const Register so_far = b.load({counts_, 0, digit.id()}, {DType::I32});
      b.store({counts_, 0, digit.id()}, so_far + 1);
      return so_far;
    };
    const Register none = b.literal({DType::I32, 0});
    b.loop("digits", kDigits / lanes_,
           [&](const Sym& i) { b.store({counts_, i * lanes_}, b.broadcast(none, lanes_)); });
    for_each(b, from, from + length, [&](Register i) { tally(item_at(b, i).key); });
    const Variable start(none);
    b.loop("digit", kDigits, [&](const Sym& digit) {
      const Register own = b.load({counts_, digit}, {DType::I32});
      b.store({counts_, digit}, start.get());
      start.set(start.get() + own);
    });
    for_each(b, from, from + length, [&](Register i) {
      const Item item = item_at(b, i);
      put(b, to + cast(tally(item.key), DType::I64), item);
    });
  }

  const Formulas& f_;
  Axis along_;
  Sym count_;
  DType key_type_;
  int lanes_;
  /// The items that each half of the list has room for.
  Sym half_;
  BufferId keys_;
  BufferId positions_;
  BufferId counts_;
  BufferId vector_;
};

}  // namespace

Work schedule_radix_sort(const Job& job) {
  const RadixSort sort(job);
  return sort_each_row(job, sort.cost(), std::bind_front(&RadixSort::emit, sort));
}

}  // namespace ingot::schedule
