// Reductions and scans of long rows: each thread folds a part, and then the parts meet.
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Registers;

/// The accumulators of some threads of a block, where the others can read them.
class Partials {
 public:
  Partials(Builder& b, const Job& job, int count) : b_(b), f_(job.formulas) {
    for (const Scalar identity : f_.identity)
      buffers_.push_back(
          b.add_buffer({loops::Buffer::Space::Shared, loops::holder_of(identity.dtype()), count}));
  }

  void publish(const Sym& thread, const Registers& own) const {
    for (size_t i = 0; const loops::Register x : own) b_.store({buffers_[i++], thread}, x);
  }

  /// Merges those of `count` threads into `totals`, in order.
  void merge_into(const Accumulators& totals, const Sym& first, const Sym& count) const {
    b_.loop("other", count, [&](const Sym& i) {
      const Registers others = transformed(buffers_, [&](loops::BufferId buffer) {
        return b_.load({buffer, first + i}, {b_.function().buffers[buffer].dtype});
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
  const Formulas& f = job.formulas;
  const int threads = job.row_threads;
  std::vector<Axis> outer = coalesce(job.order.reduction, f.update.expressions());
  const int64_t length = estimate(product(extents_of(outer)));
  const Axis inner = take_innermost(outer);
  int count = lanes_along(inner, f.update);
  while (count > 1 && length / count < threads) count /= 2;
  const Shape vectors = joined(extents_of(outer), Shape{inner.extent / count});

  const auto emit = [=, &job, &f](Builder& b, const Point& enclosing, const Sym& unit) {
    const Sym thread = b.thread(threads);
    const Point row = row_of(b, job, enclosing, unit);
    const loops::Lanes lanes = loops::Lanes::of(count);
    const Accumulators own(b, f.identity, count);
    const LongSums sums = long_sums(b, f, {own}, ceil_div(product(vectors), threads));
    share_out(b, threads, product(vectors), [&](const Sym& k) {
      sums.make_room();
      const Index digits = split_position(b, k, vectors);
      const Point at = row.with(outer, digits).with(inner, digits.back() * count + lanes.index);
      own.set(instantiate(b, f.update, at.bindings(), lanes, own.get()));
    });
    sums.finish();

    const auto merge = [&](const Registers& x, const Registers& y) {
      return instantiate(b, f.merge, {}, {}, joined(x, y));
    };
    Registers merged = own.get();
    for (int half = count / 2; half > 0; half /= 2) {
      const auto lanes_from = [&](int first) {
        return transformed(
            merged, [&](loops::Register x) { return b.shuffle(x, sequence(first, first + half)); });
      };
      const Registers low = lanes_from(0);
      merged = merge(low, lanes_from(half));
    }
    const Accumulators totals(b, f.identity, 1);
    totals.set(across_threads(merged, kWarp, merge));

    std::optional<Partials> of_warps;
    if (threads > kWarp) {
      of_warps.emplace(b, job, threads / kWarp);
      b.branch(b.test(-(thread % kWarp)), [&] { of_warps->publish(thread / kWarp, totals.get()); });
      b.barrier();
    }
    b.branch(b.test(-thread), [&] {
      if (of_warps) of_warps->merge_into(totals, 1, threads / kWarp - 1);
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
    const Partials partials(b, job, threads);
    partials.publish(thread, own.get());
    b.barrier();
    const Accumulators running(b, f.identity, 1);
    partials.merge_into(running, 0, thread);
    scan_along(b, f, running, count, element);
  };
  return {"block scan", product(extents_of(job.order.axes)), 1, emit, threads};
}

}  // namespace ingot::schedule
