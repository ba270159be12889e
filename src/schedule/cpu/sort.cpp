// A bottom-up merge sort of each row's positions. If only the first few are wanted, it sorts a
// short list of candidates again and again, and the last of those few keeps most elements off that
// list.
#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/cpu/sorting.hpp"

namespace ingot::schedule {
namespace {

using loops::BufferId;
using loops::Builder;
using loops::Register;
using loops::Registers;
using loops::Variable;

class MergeSort {
 public:
  explicit MergeSort(const Job& job)
      : f_(job.formulas),
        along_(job.stage.reduction[0]),
        count_(job.stage.anchor->as<prim::Sort>()->count),
        capacity_(min(2 * count_ + kSpareCandidates, along_.extent)),
        positions_(job.scratch(DType::I64, 2 * capacity_)) {
    for (const loops::Formula& key : f_.operands) {
      const DType dtype = key.code.registers[key.results[0]].dtype;
      keys_.push_back({job.scratch(dtype, along_.extent), dtype});
    }
  }

  Sym cost() const { return along_.extent * 8 * (f_.before.cost() + 10); }

  void emit(Builder& b, const Point& row) const {
    b.loop("k", along_.extent, [&](const Sym& k) {
      for (size_t i = 0; i < keys_.size(); ++i) {
        b.store({keys_[i].buffer, k},
                instantiate(b, f_.operands[i], row.with(along_, k).bindings())[0]);
      }
    });
    const Variable held(b.evaluate(0));
    count_up(b, b.evaluate(0), b.evaluate(along_.extent), [&](Register first) {
      const Register next = add_candidates(b, first, held);
      sort(b, held.get());
      held.set(b.evaluate(count_));
      return next;
    });
    b.loop("k", count_, [&](const Sym& k) {
      instantiate(b, f_.finish, row.with(along_, k).bindings(), {},
                  {b.load({positions_, k}, {DType::I64})});
    });
  }

 private:
  struct Key {
    BufferId buffer;
    DType dtype;
  };

  Registers keys_at(Builder& b, Register position) const {
    return transformed(
        keys_, [&](const Key& key) { return b.load({key.buffer, 0, position.id()}, {key.dtype}); });
  }

  Register goes_before(Builder& b, const Registers& x, const Registers& y) const {
    return instantiate(b, f_.before, {}, {}, joined(x, y))[0];
  }

  /// Fills the list from position `first` on, and returns the position to go on from.
  Register add_candidates(Builder& b, Register first, const Variable& held) const {
    const Register takes_all = equal(first, 0);
    const Registers last_kept =
        keys_at(b, b.load({positions_, count_ - 1, std::nullopt, (~takes_all).id()}, {DType::I64}));
    const Variable next(first);
    const auto has_room = [&] {
      return less(next.get(), b.evaluate(along_.extent)) & less(held.get(), b.evaluate(capacity_));
    };
    b.repeat_while(has_room, [&] {
      b.branch(takes_all | goes_before(b, keys_at(b, next.get()), last_kept), [&] {
        b.store({positions_, 0, held.get().id()}, next.get());
        held.set(held.get() + 1);
      });
      next.set(next.get() + 1);
    });
    return next.get();
  }

  /// Leaves the first `count_` of the list in order. Each pass reads one half of `positions_`, and
  /// writes the other.
  void sort(Builder& b, Register length) const {
    const Variable half(b.evaluate(0));
    count_up(b, b.evaluate(1), length, [&](Register width) {
      const Register from = half.get();
      count_up(b, from, from + length, [&](Register start) {
        const Register middle = minimum(start + width, from + length);
        const Register end = minimum(middle + width, from + length);
        merge(b, start, middle, end, start + length - 2 * from);
        return end;
      });
      half.set(length - from);
      return 2 * width;
    });
    b.loop("k", count_, [&](const Sym& k) {
      b.store({positions_, k}, b.load({positions_, k, half.get().id()}, {DType::I64}));
    });
  }

  /// It has no branch but the loop's, since the comparisons can't be predicted.
  void merge(Builder& b, Register start, Register middle, Register end, Register to) const {
    const Register count = b.evaluate(count_);
    const Variable left(start);
    const Variable right(middle);
    // Fewer than `count` are taken before the last, so neither run is read past where it was cut.
    count_up(b, to, to + minimum(end - start, count), [&](Register place) {
      const Register has_left = less(left.get(), middle);
      const Register has_right = less(right.get(), end);
      const Register first =
          b.load({positions_, 0, where(has_left, left.get(), start).id()}, {DType::I64});
      const Register second =
          b.load({positions_, 0, where(has_right, right.get(), start).id()}, {DType::I64});
      const Registers second_keys = keys_at(b, second);
      const Register overtakes = goes_before(b, second_keys, keys_at(b, first));
      const Register takes_right = has_right & (~has_left | overtakes);
      b.store({positions_, 0, place.id()}, where(takes_right, second, first));
      right.set(right.get() + cast(takes_right, DType::I64));
      left.set(left.get() + cast(~takes_right, DType::I64));
      return place + 1;
    });
  }

  const Formulas& f_;
  Axis along_;
  Sym count_;
  Sym capacity_;
  BufferId positions_;
  std::vector<Key> keys_;
};

}  // namespace

Work schedule_sort(const Job& job) {
  const MergeSort sort(job);
  return sort_each_row(job, sort.cost(), std::bind_front(&MergeSort::emit, sort));
}

}  // namespace ingot::schedule
