// A block takes one query past its keys, a chunk at a time, with an online softmax. Each thread
// scores one key of the chunk, and then weighs a few columns of several keys' values.
#include "schedule/paged_attention.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "base/vectors.hpp"
#include "schedule/gpu/schedules.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;
using loops::Variable;

constexpr int kThreads = kPagedChunk;
constexpr int kColumnsInLoad = 8;
constexpr int kValuesInFlight = 4;

loops::BufferId shared_floats(Builder& b, int count) {
  return b.add_buffer({loops::Buffer::Space::Shared, DType::F32, count});
}

/// Gives all threads the result.
Register fold_block(Builder& b, Register own, ScalarOp op) {
  const Sym thread = b.thread(kThreads);
  const loops::BufferId of_warps = shared_floats(b, kThreads / kWarp);
  const Register of_warp = fold_threads(own, kWarp, op);
  b.branch({-(thread % kWarp)}, [&] { b.store({of_warps, thread / kWarp}, of_warp); });
  b.barrier();
  Register all = b.load({of_warps, 0}, {DType::F32});
  for (int warp = 1; warp < kThreads / kWarp; ++warp)
    all = compute(op, all, b.load({of_warps, warp}, {DType::F32}));
  return all;
}

/// `query` is a token, a head of keys and a head in its group.
void attend_in_block(const Job& job, Builder& b, const Point& result, const Sym& own_part,
                     const Index& query) {
  const PagedOperands in(job);
  const int parts = in.meaning.parts;
  const int size = job.stage.anchor->operands[kPagedQueries].dim(-1).constant_term();
  if (size > kThreads * kColumnsInLoad)
    fail("on a GPU, a head has at most {} elements, and not {}", kThreads * kColumnsInLoad, size);
  // The threads of a team read one key's values together, and the teams take the keys in turn.
  const int team_size = std::bit_ceil<unsigned>(size / kColumnsInLoad);
  const int teams = kThreads / team_size;
  const Sym thread = b.thread(kThreads);
  const Sym team = thread / team_size;
  const Sym first_column = thread % team_size * kColumnsInLoad;
  const std::vector<Sym> has_columns{size - 1 - first_column};

  const Register start = in.list_start(b, query[0]);
  const Sym own = in.position(b, query[0]);
  const Sym first_of_part = in.first_seen(own) + own_part * kPagedChunk;

  const Register zero = b.literal({DType::F32, 0});
  const Variable largest(b.literal({DType::F32, std::numeric_limits<float>::lowest()}));
  const Variable total(zero);
  const Variable sums(b.broadcast(zero, kColumnsInLoad));
  const loops::BufferId weights = shared_floats(b, kPagedChunk);
  b.loop("chunk", ceil_div(own + 1 - first_of_part, parts * kPagedChunk), [&](const Sym& chunk) {
    const Sym first = b.let("first", first_of_part + chunk * parts * kPagedChunk, in.longest);
    const Sym count = min(own + 1 - first, kPagedChunk);
    const Variable score(b.literal({DType::F32, -HUGE_VAL}));
    b.branch({count - 1 - thread}, [&] {
      const Sym key = first + thread;
      const Sym page = in.page(b, start, key);
      const Variable product(zero);
      unrolled_loop(b, size, kPagedHeadUnit, [&](const Sym& d) {
        product.set(fma(in.load(b, kPagedQueries, joined(query, Index{d})),
                        in.load(b, kKeyPages, {page, query[1], d, key % kPageTokens}),
                        product.get()));
      });
      score.set(product.get() * in.meaning.scale);
    });
    const Register now = maximum(largest.get(), fold_block(b, score.get(), ScalarOp::Max));
    const Register decay = exp(largest.get() - now);
    const Register weight = exp(score.get() - now);
    largest.set(now);
    total.set(fma(total.get(), decay, weight));
    sums.set(sums.get() * decay);
    b.store({weights, thread}, weight);
    b.barrier();
    b.branch(has_columns, [&] {
      unrolled_loop(b, max(ceil_div(count - team, teams), 0), kValuesInFlight, [&](const Sym& i) {
        const Sym slot = b.let("slot", i * teams + team, kPagedChunk);
        const Sym key = first + slot;
        const Index at{in.page(b, start, key), query[1], key % kPageTokens, first_column};
        sums.set(fma(in.load(b, kValuePages, at, kColumnsInLoad),
                     b.load({weights, slot}, {DType::F32}), sums.get()));
      });
    });
  });

  const loops::BufferId of_teams = shared_floats(b, teams * size);
  b.branch(has_columns, [&] { b.store({of_teams, team * size + first_column}, sums.get()); });
  const Register whole = fold_block(b, total.get(), ScalarOp::Add);
  const auto finish = [&](const Sym& column, Register x) {
    instantiate(b, job.formulas.finish, result.with(in.columns, column).bindings(), {}, {x});
  };
  share_out(b, kThreads, size, [&](const Sym& column) {
    const Variable sum(zero);
    b.loop("team", teams, [&](const Sym& i) {
      sum.set(sum.get() + b.load({of_teams, i * size + column}, {DType::F32}));
    });
    finish(column, parts > 1 ? sum.get() : sum.get() / whole);
  });
  if (parts == 1) return;
  b.branch({-thread}, [&] {
    finish(size, largest.get());
    finish(size + 1, whole);
  });
}

}  // namespace

Work schedule_gpu_paged_attention(const Job& job) {
  const std::vector<Axis> axes = part(job.stage.axes, 0, job.stage.axes.size() - 1);
  const auto emit = [=, &job](Builder& b, const Point& enclosing, const Sym& unit) {
    const Index digits = split_position(b, unit, extents_of(axes));
    const bool has_parts = digits.size() > 3;
    attend_in_block(job, b, enclosing.with(axes, digits), has_parts ? digits[0] : 0,
                    part(digits, has_parts));
  };
  return {"paged attention", product(extents_of(axes)), 1, emit, kThreads};
}

}  // namespace ingot::schedule
