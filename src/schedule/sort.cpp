// A bottom-up merge sort of each row's positions. Runs are cut off at the count that is wanted, so
// the first k of n take O(n log k).
#include "base/vectors.hpp"
#include "schedule/schedules.hpp"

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
        positions_(job.scratch(DType::I64, 2 * along_.extent)) {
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
      b.store({positions_, k}, b.evaluate(k));
    });

    // Each pass reads one half of `positions_`, and writes the other.
    const Register length = b.evaluate(along_.extent);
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
      const Register position = b.load({positions_, k, half.get().id()}, {DType::I64});
      instantiate(b, f_.finish, row.with(along_, k).bindings(), {}, {position});
    });
  }

 private:
  struct Key {
    BufferId buffer;
    DType dtype;
  };

  /// Calls `step` from `first` until it returns `end` or more.
  static void count_up(Builder& b, Register first, Register end,
                       const std::function<Register(Register)>& step) {
    const Variable i(first);
    b.repeat_while([&] { return less(i.get(), end); }, [&] { i.set(step(i.get())); });
  }

  Registers keys_at(Builder& b, Register position) const {
    return transformed(
        keys_, [&](const Key& key) { return b.load({key.buffer, 0, position.id()}, {key.dtype}); });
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
      const Register overtakes =
          instantiate(b, f_.before, {}, {}, joined(second_keys, keys_at(b, first)))[0];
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
  BufferId positions_;
  std::vector<Key> keys_;
};

}  // namespace

Work schedule_sort(const Job& job) {
  const MergeSort sort(job);
  const Shape rows = extents_of(job.order.axes);
  // With none wanted, there are no sorted runs to read.
  const Sym any = min(job.stage.anchor->as<prim::Sort>()->count, 1);
  return {"sort", product(rows) * any, sort.cost(),
          [=, &job](Builder& b, const Point& enclosing, const Sym& row) {
            sort.emit(b, enclosing.with(job.order.axes, split_position(b, row, rows)));
          }};
}

}  // namespace ingot::schedule
