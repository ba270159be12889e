// A unit takes a few neighbouring tokens of one sequence past the pages of one head, with an online
// softmax. The pages are panels already, so nothing is copied, and decoding is as quick as memory.
//
// Chunks of keys start at fixed positions, and a hidden key adds exactly 0. So a query's arithmetic
// doesn't depend on its neighbours, or on the height of its tile.
#include "schedule/paged_attention.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/vectors.hpp"
#include "loops/math.hpp"
#include "loops/memory_plan.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::BufferId;
using loops::Builder;
using loops::Register;
using loops::Registers;

/// Their keys and values stay in the first-level cache while all of a unit's rows pass.
constexpr int kKeysInChunk = 4 * kPageTokens;
constexpr int kTallestPagedTile = 6;
constexpr int kMostPagedVectors = 8;
constexpr int kRowsInPagedUnit = 96;

class PagedSchedule {
 public:
  explicit PagedSchedule(const Job& job)
      : in_(job),
        finish_(job.formulas.finish),
        lanes_(job.lanes()),
        row_lanes_(job.core.partial_lanes(DType::F32)),
        registers_(job.core.vector_registers),
        group_(in_.group.extent.constant_term()),
        size_(in_.columns.extent.constant_term()),
        in_line_(loops::kBufferAlignment / size_of(job.stage.anchor->operands[kKeyPages].dtype())),
        most_tokens_(std::max(kRowsInPagedUnit / group_ / kTallestPagedTile, 1) *
                     kTallestPagedTile) {
    const auto for_each_row = [&](int count) {
      return job.scratch(DType::F32, most_tokens_ * group_ * count);
    };
    queries_ = for_each_row(size_);
    sums_ = for_each_row(size_);
    totals_ = for_each_row(row_lanes_);
    largest_ = for_each_row(1);
    scores_ = job.scratch(DType::F32, kTallestPagedTile * kKeysInChunk);
    decays_ = job.scratch(DType::F32, kTallestPagedTile);
  }

  /// There is one for each token, but only the first of some neighbours does any work.
  Shape units() const { return {in_.key_heads.extent, in_.tokens.extent}; }

  void emit(Builder& b, const Point& enclosing, const Sym& unit) const {
    const Index digits = split_position(b, unit, units());
    const Sym& token = digits[1];
    const Register start = in_.list_start(b, token);
    const Register is_first =
        b.test(-(token % most_tokens_)) | ~equal(start, in_.list_start(b, max(token - 1, 0)));
    b.branch(is_first, [&] {
      const Unit u = gather_tokens(b, digits[0], token, start);
      b.loop("row", u.rows, [&](const Sym& row) { begin(u, row); });
      b.loop("chunk", ceil_div(u.end_key, kKeysInChunk) - u.first_key / kKeysInChunk,
             [&](const Sym& i) {
               const Sym first =
                   b.let("chunk", u.first_key / kKeysInChunk + i, in_.longest) * kKeysInChunk;
               attend(u, {first,
                          b.let("count", min(u.end_key - first, kKeysInChunk), kKeysInChunk + 1)});
             });
      b.loop("row", u.rows, [&](const Sym& row) { finish(u, enclosing, row); });
    });
  }

 private:
  /// Its rows are the queries of each token in turn.
  struct Unit {
    Builder& b;
    Sym head;
    Sym first_token;
    Register list_start;
    Sym rows;
    /// Some row sees each of these.
    Sym first_key;
    Sym end_key;
  };

  struct Chunk {
    Sym first;
    Sym count;
  };

  Unit gather_tokens(Builder& b, const Sym& head, const Sym& token, Register start) const {
    const Sym own = in_.position(b, token);
    const loops::Variable count(b.literal({DType::I64, 1}));
    const loops::Variable least(b.evaluate(own));
    const loops::Variable most(b.evaluate(own));
    const Sym room = min(most_tokens_ - token % most_tokens_, in_.tokens.extent - token);
    b.loop("next", room - 1, [&](const Sym& i) {
      const Sym next = token + 1 + i;
      b.branch(equal(count.get(), b.evaluate(i + 1)) & equal(in_.list_start(b, next), start), [&] {
        const Register position = b.evaluate(in_.position(b, next));
        count.set(count.get() + 1);
        least.set(minimum(least.get(), position));
        most.set(maximum(most.get(), position));
      });
    });
    return {b,
            head,
            token,
            start,
            b.adopt("tokens", count.get(), most_tokens_ + 1) * group_,
            in_.first_seen(b.adopt("least", least.get(), in_.longest)),
            b.adopt("most", most.get(), in_.longest) + 1};
  }

  Register splat(Builder& b, double x) const {
    return b.broadcast(b.literal({DType::F32, x}), lanes_);
  }
  Register load(Builder& b, const Address& from) const {
    return b.load(from, {DType::F32, lanes_});
  }

  void begin(const Unit& u, const Sym& row) const {
    Builder& b = u.b;
    b.loop("vector", size_ / lanes_, [&](const Sym& v) {
      const Index at{u.first_token + row / group_, u.head, row % group_, v * lanes_};
      b.store({queries_, row * size_ + v * lanes_},
              in_.load(b, kPagedQueries, at, lanes_) * in_.meaning.scale);
      b.store({sums_, row * size_ + v * lanes_}, splat(b, 0));
    });
    b.store({totals_, row * row_lanes_}, b.broadcast(b.literal({DType::F32, 0}), row_lanes_));
    // Not minus infinity, or a chunk that is all hidden would give NaN.
    b.store({largest_, row}, b.literal({DType::F32, std::numeric_limits<float>::lowest()}));
  }

  void attend(const Unit& u, const Chunk& keys) const {
    Builder& b = u.b;
    const auto tile = [&](const Sym& first_row, int height) {
      score(u, keys, first_row, height);
      b.loop("row", height, [&](const Sym& row) { hide(u, keys, first_row + row, row); });
      b.loop("row", height, [&](const Sym& row) { weigh(b, keys, first_row + row, row); });
      add_values(u, keys, first_row, height);
    };
    const Sym tiles = u.rows / kTallestPagedTile;
    b.loop("tile", tiles, [&](const Sym& i) { tile(i * kTallestPagedTile, kTallestPagedTile); });
    const Sym left = u.rows % kTallestPagedTile;
    const int step = std::gcd(group_, kTallestPagedTile);
    for (int height = step; height < kTallestPagedTile; height += step)
      b.branch({left - height, height - left}, [&] { tile(tiles * kTallestPagedTile, height); });
  }

  /// The most that fit beside their operands, and divide so many.
  int vectors_in_tile(int height, int all) const {
    int vectors = std::clamp((registers_ - 1) / (height + 1), 1, kMostPagedVectors);
    while (all % vectors != 0) --vectors;
    return vectors;
  }

  /// It also fetches the values of these keys.
  void score(const Unit& u, const Chunk& keys, const Sym& first_row, int height) const {
    Builder& b = u.b;
    const int vectors = vectors_in_tile(height, kKeysInChunk / lanes_);
    const int width = vectors * lanes_;
    b.loop("panel", ceil_div(keys.count, width), [&](const Sym& panel) {
      const Index pages = transformed(sequence(0, (width - 1) / kPageTokens + 1), [&](int i) {
        return in_.page(b, u.list_start, keys.first + panel * width + i * kPageTokens);
      });
      const Sym slot = panel * width % kPageTokens;
      const RegisterTile products(height, vectors, [&](int, int) { return splat(b, 0); });
      b.loop("d", size_, [&](const Sym& d) {
        for (int key = 0; key < width; key += std::min(in_line_, kPageTokens)) {
          in_.prefetch(
              b, kValuePages,
              {pages[key / kPageTokens], u.head, 0, d * kPageTokens + slot + key % kPageTokens});
        }
        products.multiply_add(
            [&](int row) {
              return b.load({queries_, (first_row + row) * size_ + d}, {DType::F32});
            },
            [&](int v) {
              const int key = v * lanes_;
              return in_.load(b, kKeyPages,
                              {pages[key / kPageTokens], u.head, d, slot + key % kPageTokens},
                              lanes_);
            });
      });
      for (int i = 0; i < height * vectors; ++i) {
        b.store({scores_, i / vectors * kKeysInChunk + panel * width + i % vectors * lanes_},
                products.get(i / vectors, i % vectors));
      }
    });
  }

  Register load_of_row(Builder& b, const Address& from) const {
    return b.load(from, {DType::F32, row_lanes_});
  }

  /// Takes out the scores of the keys that a row doesn't see, and notes its largest.
  void hide(const Unit& u, const Chunk& keys, const Sym& row, const Sym& in_tile) const {
    Builder& b = u.b;
    const Sym own = in_.position(b, u.first_token + row / group_);
    const Sym vectors = ceil_div(keys.count, row_lanes_);
    const auto scores = [&](const Sym& v) {
      return Address{scores_, in_tile * kKeysInChunk + v * row_lanes_};
    };
    const auto hide_some = [&] {
      b.loop("vector", vectors, [&](const Sym& v) {
        const loops::Lanes lanes = loops::Lanes::of(row_lanes_);
        const Sym distance = own - (keys.first + v * row_lanes_ + lanes.index);
        const Register is_seen = test_lanes(b, distance, lanes) &
                                 test_lanes(b, in_.meaning.window - 1 - distance, lanes);
        b.store(scores(v), where(is_seen, load_of_row(b, scores(v)), -HUGE_VAL));
      });
    };
    b.branch(
        {own + 1 - keys.first - kKeysInChunk, keys.first - in_.first_seen(own)}, [] {}, hide_some);

    // This passes over a NaN, which spoils its own weight and so the sum anyway.
    const auto larger = [](const Registers& x, const Registers& y) {
      return Registers{where(greater(y[0], x[0]), y[0], x[0])};
    };
    const Register old = b.load({largest_, row}, {DType::F32});
    const loops::Variable largest(b.broadcast(old, row_lanes_));
    b.loop("vector", vectors, [&](const Sym& v) {
      largest.set(larger({largest.get()}, {load_of_row(b, scores(v))})[0]);
    });
    const Register now = fold_lanes({largest.get()}, row_lanes_, larger)[0];
    b.store({largest_, row}, now);
    b.store({decays_, in_tile}, loops::exp_of_negative(old - now));
  }

  /// Turns a row of scores into weights.
  void weigh(Builder& b, const Chunk& keys, const Sym& row, const Sym& in_tile) const {
    const Register largest = b.load({largest_, row}, {DType::F32});
    const loops::Variable total(b.broadcast(b.literal({DType::F32, 0}), row_lanes_));
    unrolled_loop(b, ceil_div(keys.count, row_lanes_), 4, [&](const Sym& v) {
      const Address place{scores_, in_tile * kKeysInChunk + v * row_lanes_};
      const Register weights = loops::exp_of_negative(load_of_row(b, place) - largest);
      b.store(place, weights);
      total.set(total.get() + weights);
    });
    accumulate(b, {totals_, row * row_lanes_}, in_tile, total.get());
  }

  void accumulate(Builder& b, const Address& sum, const Sym& in_tile, Register more) const {
    b.store(sum, fma(b.load(sum, more.type()), b.load({decays_, in_tile}, {DType::F32}), more));
  }

  /// It also fetches the keys of the next chunk.
  void add_values(const Unit& u, const Chunk& keys, const Sym& first_row, int height) const {
    Builder& b = u.b;
    const int vectors = vectors_in_tile(height, size_ / lanes_);
    const int width = vectors * lanes_;
    b.loop("panel", size_ / width, [&](const Sym& panel) {
      const RegisterTile sums(height, vectors, [&](int, int) { return splat(b, 0); });
      b.loop("page", ceil_div(keys.count, kPageTokens), [&](const Sym& i) {
        const Sym first = i * kPageTokens;
        const Sym page = in_.page(b, u.list_start, keys.first + first);
        const Sym later =
            in_.page(b, u.list_start, min(keys.first + first + kKeysInChunk, u.end_key - 1));
        b.loop("slot", min(keys.count - first, kPageTokens), [&](const Sym& slot) {
          for (int column = 0; column < width; column += in_line_)
            in_.prefetch(b, kKeyPages, {later, u.head, 0, slot * size_ + panel * width + column});
          sums.multiply_add(
              [&](int row) {
                return b.load({scores_, row * kKeysInChunk + first + slot}, {DType::F32});
              },
              [&](int v) {
                return in_.load(b, kValuePages, {page, u.head, slot, panel * width + v * lanes_},
                                lanes_);
              });
        });
      });
      for (int i = 0; i < height * vectors; ++i) {
        const int row = i / vectors;
        accumulate(b, {sums_, (first_row + row) * size_ + panel * width + i % vectors * lanes_},
                   row, sums.get(row, i % vectors));
      }
    });
  }

  void finish(const Unit& u, const Point& enclosing, const Sym& row) const {
    Builder& b = u.b;
    const Register factor =
        1 / fold_lanes({load_of_row(b, {totals_, row * row_lanes_})}, row_lanes_,
                       [](const auto& x, const auto& y) { return Registers{x[0] + y[0]}; })[0];
    const Point query =
        enclosing.with(in_.tokens, b.let("token", u.first_token + row / group_, in_.tokens.extent))
            .with(in_.key_heads, u.head)
            .with(in_.group, row % group_);
    for_each_vector(b, size_, lanes_, [&](const Sym& column, const loops::Lanes& lanes) {
      instantiate(b, finish_, query.with(in_.columns, column + lanes.index).bindings(), lanes,
                  {load(b, {sums_, row * size_ + column}) * factor});
    });
  }

  PagedOperands in_;
  const loops::Formula& finish_;
  int lanes_;
  /// Of the vectors along a row of scores.
  int row_lanes_;
  int registers_;
  int group_;
  int size_;
  /// The elements of the KV cache in a line of the CPU's.
  int in_line_;
  int most_tokens_;

  BufferId queries_;
  BufferId sums_;
  /// Of the weights, with a vector for each row.
  BufferId totals_;
  BufferId largest_;
  /// These two are of one tile. The decays make its earlier sums relative to its largest scores.
  BufferId scores_;
  BufferId decays_;
};

}  // namespace

Work schedule_paged_attention(const Job& job) {
  // The units differ so much that each is a task.
  constexpr int64_t kCost = 1 << 20;
  const PagedSchedule schedule(job);
  return {"paged attention", product(schedule.units()), kCost,
          std::bind_front(&PagedSchedule::emit, schedule)};
}

}  // namespace ingot::schedule
