// A bottom-up merge sort of each row's positions, in which the threads share out the places.
#include "base/vectors.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/merge_path.hpp"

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
      b.store({positions_, k}, b.evaluate(k));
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
    const auto goes_before = [&](Register x, Register y) {
      const Registers first = keys_of(b, position_at(b, half + x));
      const Registers second = keys_of(b, position_at(b, half + y));
      return instantiate(b, job_.formulas.before, {}, {}, joined(first, second))[0];
    };
    const Register length = b.evaluate(along_.extent);
    const Register source = source_in_merge(k, k & ~(2 * width - 1), width, length, goes_before);
    b.store({positions_, 0, (length - half + k).id()}, position_at(b, half + source));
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
