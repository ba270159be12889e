// A bottom-up merge sort of each row's positions, in which no element waits for another: each
// finds its place by a binary search in the run that its own is merged with.
#include "base/vectors.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;
using loops::Registers;
using loops::Variable;

class BlockSort {
 public:
  explicit BlockSort(const Job& job)
      : job_(job),
        along_(job.stage.reduction[0]),
        positions_(job.scratch(DType::I64, 2 * along_.extent)),
        keys_(transformed(job.formulas.operands, [&](const loops::Formula& key) {
          return job.scratch(key.code.registers[key.results[0]].dtype, along_.extent);
        })) {}

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Formulas& f = job_.formulas;
    const Point row =
        enclosing.with(job_.order.axes, split_position(b, unit, extents_of(job_.order.axes)));
    share_out(b, job_.row_threads, along_.extent, [&](const Sym& k) {
      for (size_t i = 0; i < keys_.size(); ++i)
        b.store({keys_[i], k}, instantiate(b, f.operands[i], row.with(along_, k).bindings())[0]);
      // A comparison that is no order leaves some places unwritten, and those must be valid too.
      for (const Sym& half : {Sym(0), along_.extent})
        b.store({positions_, half + k}, b.evaluate(k));
    });
    b.barrier();

    // Each pass reads one half of `positions_`, and writes the other.
    const Register length = b.evaluate(along_.extent);
    const Variable half(b.evaluate(0));
    const Variable width(b.evaluate(1));
    b.repeat_while([&] { return less(width.get(), length); },
                   [&] {
                     share_out(b, job_.row_threads, along_.extent, [&](const Sym& k) {
                       merge(b, b.evaluate(k), width.get(), half.get());
                     });
                     half.set(length - half.get());
                     width.set(2 * width.get());
                     b.barrier();
                   });
    share_out(b, job_.row_threads, job_.stage.anchor->as<prim::Sort>()->count, [&](const Sym& k) {
      instantiate(b, f.finish, row.with(along_, k).bindings(), {},
                  {position_at(b, half.get() + b.evaluate(k))});
    });
  }

 private:
  Register position_at(Builder& b, Register place) const {
    return b.load({positions_, 0, place.id()}, {DType::I64});
  }

  Registers keys_of(Builder& b, Register position) const {
    return transformed(keys_, [&](loops::BufferId key) {
      return b.load({key, 0, position.id()}, {b.function().buffers[key].dtype});
    });
  }

  void merge(Builder& b, Register k, Register width, Register half) const {
    const auto goes_before = [&](const Registers& x, const Registers& y) {
      return instantiate(b, job_.formulas.before, {}, {}, joined(x, y))[0];
    };
    const Register length = b.evaluate(along_.extent);
    const Register pair = k & ~(2 * width - 1);
    const Register is_right = not_equal(k & width, 0);
    const Register first_other = minimum(where(is_right, pair, pair + width), length);
    const Register position = position_at(b, half + k);
    const Registers own = keys_of(b, position);

    const Variable low(first_other);
    const Variable high(minimum(first_other + width, length));
    b.repeat_while([&] { return less(low.get(), high.get()); },
                   [&] {
                     const Register middle = (low.get() + high.get()) >> 1;
                     const Registers other = keys_of(b, position_at(b, half + middle));
                     // Of equal elements, those of the left run come first.
                     const Register precedes =
                         where(is_right, ~goes_before(own, other), goes_before(other, own));
                     low.set(where(precedes, middle + 1, low.get()));
                     high.set(where(precedes, high.get(), middle));
                   });
    const Register place = pair + (k & (width - 1)) + (low.get() - first_other);
    b.store({positions_, 0, (length - half + place).id()}, position);
  }

  const Job& job_;
  Axis along_;
  loops::BufferId positions_;
  std::vector<loops::BufferId> keys_;
};

}  // namespace

Work schedule_block_sort(const Job& job) {
  return {"block sort", product(extents_of(job.order.axes)), 1,
          std::bind_front(&BlockSort::emit, BlockSort(job)), job.row_threads};
}

}  // namespace ingot::schedule
