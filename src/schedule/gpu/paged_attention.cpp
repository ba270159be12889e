// A warp takes one query past its sequence's pages. Each thread has one slot of every page, and an
// online softmax of its own, and they meet only at the end.
#include "schedule/paged_attention.hpp"

#include <limits>

#include "base/vectors.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;
using loops::Variable;

static_assert(kPageTokens == kWarp);
constexpr int kColumnsInLoad = 8;

void attend_in_warp(const Job& job, Builder& b, const Point& query, const Index& digits) {
  const PagedOperands in(job);
  const int size = in.columns.extent.constant_term();
  const Sym slot = b.thread(kWarp);
  const Register start = in.list_start(b, digits[0]);
  const Sym own = in.position(b, digits[0]);
  const Sym first_page = in.first_seen(own) / kPageTokens;

  const Register zero = b.literal({DType::F32, 0});
  const Variable largest(b.literal({DType::F32, std::numeric_limits<float>::lowest()}));
  const Variable total(zero);
  const std::vector<Variable> sums = transformed(sequence(0, size / kColumnsInLoad), [&](int) {
    return Variable(b.broadcast(zero, kColumnsInLoad));
  });
  b.loop("page", own / kPageTokens + 1 - first_page, [&](const Sym& i) {
    const Sym key = (first_page + i) * kPageTokens + slot;
    b.branch({own - key, key - in.first_seen(own)}, [&] {
      const Sym page = in.page(b, start, key);
      const Variable product(zero);
      unrolled_loop(b, size, kPagedHeadUnit, [&](const Sym& d) {
        product.set(fma(in.load(b, kPagedQueries, joined(digits, Index{d})),
                        in.load(b, kKeyPages, {page, digits[1], d, slot}), product.get()));
      });
      const Register score = product.get() * in.meaning.scale;
      const Register now = maximum(largest.get(), score);
      const Register decay = exp(largest.get() - now);
      const Register weight = exp(score - now);
      largest.set(now);
      total.set(fma(total.get(), decay, weight));
      for (int v = 0; const Variable& sum : sums) {
        const Index at{page, digits[1], slot, kColumnsInLoad * v++};
        sum.set(fma(in.load(b, kValuePages, at, kColumnsInLoad), weight, sum.get() * decay));
      }
    });
  });

  const Register decay = exp(largest.get() - fold_threads(largest.get(), kWarp, ScalarOp::Max));
  const Register factor = decay / fold_threads(total.get() * decay, kWarp, ScalarOp::Add);
  // The gap after each thread's row keeps a column's elements in different banks.
  constexpr int kRow = kWarp + 1;
  const loops::BufferId parts =
      b.add_buffer({loops::Buffer::Space::Shared, DType::F32, kWarp * kRow});
  for (int first = 0; first < size; first += kWarp) {
    for (int column = first; column < std::min(first + kWarp, size); ++column) {
      const Register part =
          b.shuffle(sums[column / kColumnsInLoad].get(), {column % kColumnsInLoad});
      b.store({parts, slot * kRow + column - first}, part * factor);
    }
    b.barrier();
    b.branch({size - 1 - first - slot}, [&] {
      const Variable sum(zero);
      b.loop("thread", kWarp, [&](const Sym& i) {
        sum.set(sum.get() + b.load({parts, i * kRow + slot}, {DType::F32}));
      });
      instantiate(b, job.formulas.finish, query.with(in.columns, first + slot).bindings(), {},
                  {sum.get()});
    });
    b.barrier();
  }
}

}  // namespace

Work schedule_gpu_paged_attention(const Job& job) {
  const std::vector<Axis> queries = part(job.stage.axes, 0, 3);
  const auto emit = [=, &job](Builder& b, const Point& enclosing, const Sym& unit) {
    const Index digits = split_position(b, unit, extents_of(queries));
    attend_in_warp(job, b, enclosing.with(queries, digits), digits);
  };
  return {"paged attention", product(extents_of(queries)), 1, emit, kWarp};
}

}  // namespace ingot::schedule
