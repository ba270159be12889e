// Reductions and scans of long rows: each thread folds a part, and the parts meet in shared memory.
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Registers;

/// The accumulators of each thread of a block, where the others can read them.
class Partials {
 public:
  Partials(Builder& b, const Job& job) : b_(b), f_(job.formulas) {
    for (const Scalar identity : f_.identity)
      buffers_.push_back(b.add_buffer(
          {loops::Buffer::Space::Shared, loops::holder_of(identity.dtype()), job.row_threads}));
  }

  void publish(const Sym& thread, const Accumulators& own) const {
    for (size_t i = 0; const loops::Register x : own.get()) b_.store({buffers_[i++], thread}, x);
  }

  /// Merges those of `count` threads into `totals`, in order.
  void merge_into(const Accumulators& totals, const Sym& first, const Sym& count, int step) const {
    b_.loop("other", count, [&](const Sym& i) {
      const Registers others = transformed(buffers_, [&](loops::BufferId buffer) {
        return b_.load({buffer, first + i * step}, {b_.function().buffers[buffer].dtype});
      });
      totals.set(instantiate(b_, f_.merge, {}, {}, joined(totals.get(), others)));
    });
  }

 private:
  Builder& b_;
  const Formulas& f_;
  std::vector<loops::BufferId> buffers_;
};

Point row_of(Builder& b, const Job& job, const Point& enclosing, const Sym& unit) {
  return enclosing.with(job.order.axes, split_position(b, unit, extents_of(job.order.axes)));
}

}  // namespace

Work schedule_block_reduction(const Job& job) {
  // So many threads merge all the others' results, and then the first merges theirs.
  constexpr int kMergers = 16;
  const Formulas& f = job.formulas;
  const int threads = job.row_threads;
  const std::vector<Axis> along = coalesce(job.order.reduction, f.update.expressions());
  const auto emit = [=, &job, &f](Builder& b, const Point& enclosing, const Sym& unit) {
    const Sym thread = b.thread(threads);
    const Point row = row_of(b, job, enclosing, unit);
    const Accumulators totals(b, f.identity, 1);
    const LongSums sums = long_sums(b, f, {totals}, ceil_div(product(extents_of(along)), threads));
    share_out(b, threads, product(extents_of(along)), [&](const Sym& k) {
      sums.make_room();
      const Point at = row.with(along, split_position(b, k, extents_of(along)));
      totals.set(instantiate(b, f.update, at.bindings(), {}, totals.get()));
    });
    sums.finish();
    const Partials partials(b, job);
    partials.publish(thread, totals);
    b.barrier();
    b.branch(b.test(kMergers - 1 - thread), [&] {
      partials.merge_into(totals, thread + kMergers, threads / kMergers - 1, kMergers);
      partials.publish(thread, totals);
    });
    b.barrier();
    b.branch(b.test(-thread), [&] {
      partials.merge_into(totals, 1, kMergers - 1, 1);
      instantiate(b, f.finish, row.bindings(), {}, totals.get());
    });
    b.barrier();
  };
  return {"block reduction", product(extents_of(job.order.axes)), 1, emit, threads};
}

Work schedule_block_scan(const Job& job) {
  const Formulas& f = job.formulas;
  const int threads = job.row_threads;
  const Axis along = job.stage.reduction[0];
  const auto emit = [=, &job, &f](Builder& b, const Point& enclosing, const Sym& unit) {
    const Sym thread = b.thread(threads);
    const Point row = row_of(b, job, enclosing, unit);
    const Sym length = ceil_div(along.extent, threads);
    const Sym count = max(min(length, along.extent - thread * length), 0);
    const auto element = [&](const Sym& k) {
      return row.with(along, b.let("at", thread * length + k, along.extent));
    };
    const Accumulators own(b, f.identity, 1);
    const LongSums sums = long_sums(b, f, {own}, count);
    b.loop("k", count, [&](const Sym& k) {
      sums.make_room();
      own.set(instantiate(b, f.update, element(k).bindings(), {}, own.get()));
    });
    sums.finish();
    const Partials partials(b, job);
    partials.publish(thread, own);
    b.barrier();
    const Accumulators running(b, f.identity, 1);
    partials.merge_into(running, 0, thread, 1);
    scan_along(b, f, running, count, element);
  };
  return {"block scan", product(extents_of(job.order.axes)), 1, emit, threads};
}

}  // namespace ingot::schedule
