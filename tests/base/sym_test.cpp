#include "base/sym.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "base/least_sizes.hpp"
#include "base/shape.hpp"
#include "ingot/error.hpp"

namespace ingot {

void PrintTo(const Sym& x, std::ostream* out) { *out << x.str(); }

namespace {

using Point = std::map<std::string, int64_t>;

/// An expression twice: simplified, and as plain arithmetic.
struct Twin {
  Sym simplified;
  std::function<int64_t(const Point&)> plain;
};

int64_t floor_divide(int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; }

int64_t value_at(const Sym& x, const Point& point) {
  return evaluate(x, [&](const Atom& variable) { return point.at(variable.name); });
}

class Expressions {
 public:
  explicit Expressions(unsigned seed) : random_(seed) {}

  Twin any(int depth) {
    if (depth == 0) return leaf();
    const Twin a = any(depth - 1);
    const int kind = random_() % 8;
    const Twin b = kind < 3 ? positive() : any(random_() % depth);
    const auto twin = [&](Sym simplified, int64_t (*op)(int64_t, int64_t)) {
      return Twin{std::move(simplified),
                  [=](const Point& p) { return op(a.plain(p), b.plain(p)); }};
    };
    const Sym& x = a.simplified;
    const Sym& y = b.simplified;
    switch (kind) {
      case 0: return twin(x / y, floor_divide);
      case 1: return twin(x % y, [](int64_t p, int64_t q) { return p - floor_divide(p, q) * q; });
      case 2: return twin(x * y, [](int64_t p, int64_t q) { return p * q; });
      case 3: return twin(x - y, [](int64_t p, int64_t q) { return p - q; });
      case 4:
        return random_() % 2 ? twin(min(x, y), [](int64_t p, int64_t q) { return std::min(p, q); })
                             : twin(max(x, y), [](int64_t p, int64_t q) { return std::max(p, q); });
      default: return twin(x + y, [](int64_t p, int64_t q) { return p + q; });
    }
  }

 private:
  static Twin variable(const Sym& x) {
    return {x, [name = x.atom()->name](const Point& p) { return p.at(name); }};
  }
  static Twin number(int64_t value) {
    return {value, [=](const Point&) { return value; }};
  }

  Twin leaf() {
    switch (random_() % 6) {
      case 0: return variable(Sym::dim("n"));
      case 1: return variable(Sym::dim("m"));
      case 2: return variable(Sym::index("i", Sym::dim("n")));
      case 3: return variable(Sym::index("j", 4));
      case 4: return variable(Sym::index("k", 6));
      default: return number(static_cast<int>(random_() % 15) - 5);
    }
  }

  Twin positive() {
    switch (random_() % 8) {
      case 0: return variable(Sym::dim("n"));
      case 1: return {Sym::dim("m") + 1, [](const Point& p) { return p.at("m") + 1; }};
      case 2: return {Sym::dim("n") * 4, [](const Point& p) { return p.at("n") * 4; }};
      default: return number(std::array{2, 3, 4, 6, 8, 12}[random_() % 6]);
    }
  }

  std::mt19937 random_;
};

std::vector<Point> all_points() {
  std::vector<Point> points;
  for (const int64_t n : {1, 2, 5}) {
    for (const int64_t m : {0, 1, 9}) {
      for (int64_t position = 0; position < n * 24; ++position) {
        points.push_back({{"n", n},
                          {"m", m},
                          {"i", position / 24},
                          {"j", position % 4},
                          {"k", position / 4 % 6}});
      }
    }
  }
  return points;
}

TEST(Sym, SimplifyingKeepsEveryValueAndProofsHold) {
  const std::vector<Point> points = all_points();
  int proofs = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    Expressions expressions(seed);
    const Twin x = expressions.any(1 + seed % 5);
    const Twin y = expressions.any(seed % 3);
    const Interval bounds = range(x.simplified);
    const bool proved = provably_le(y.simplified, x.simplified);
    proofs += proved;
    for (const Point& point : points) {
      const int64_t value = x.plain(point);
      ASSERT_EQ(value_at(x.simplified, point), value) << seed << ": " << x.simplified.str();
      ASSERT_TRUE(bounds.low <= value && value <= bounds.high) << seed;
      ASSERT_TRUE(!proved || y.plain(point) <= value) << seed;
    }
  }
  EXPECT_GT(proofs, 100);
}

TEST(LeastSizes, UntieWhatHoldsOnlyForSmallSizes) {
  const Sym n = Sym::dim("n");
  const Sym m = Sym::dim("m");
  LeastSizes least;
  least.learn(2 * n - 5);
  least.learn(m - n);
  EXPECT_EQ(least.simplified(min(n, 3)), 3);
  EXPECT_EQ(least.simplified(min(n, 4)), min(n, 4));
  EXPECT_EQ(least.simplified(max((n + 31) / 32, 1) * m), (n + 31) / 32 * m);
  EXPECT_EQ(least.simplified(min(m, 1)), min(m, 1));
}

TEST(LeastSizes, KeepEveryValueThatMeetsTheConditions) {
  const Bindings no_indices{{Sym::index("i", Sym::dim("n")), Sym::dim("n") / 2},
                            {Sym::index("j", 4), 3},
                            {Sym::index("k", 6), Sym::dim("m")}};
  for (unsigned seed = 0; seed < 500; ++seed) {
    Expressions expressions(seed);
    const Sym condition = substitute(expressions.any(1 + seed % 2).simplified, no_indices) - 3;
    const Sym x = substitute(expressions.any(1 + seed % 5).simplified, no_indices);
    LeastSizes least;
    least.learn(condition);
    const Sym simplified = least.simplified(x);
    for (int64_t position = 0; position < 100; ++position) {
      const Point point{{"n", 1 + position / 10}, {"m", position % 10}};
      if (value_at(condition, point) < 0) continue;
      ASSERT_EQ(value_at(simplified, point), value_at(x, point)) << seed;
    }
  }
}

TEST(Sym, SubstitutingIsEvaluating) {
  const Sym j = Sym::index("j", 4);
  const Sym k = Sym::index("k", 6);
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Twin x = Expressions(seed).any(4);
    const Sym swapped = substitute(x.simplified, {{j, k / 2}, {k, j + 1}});
    for (int64_t position = 0; position < 24; ++position) {
      const Point point{{"n", 3}, {"m", 2}, {"i", 1}, {"j", position % 4}, {"k", position / 4}};
      Point moved = point;
      moved["j"] = point.at("k") / 2;
      moved["k"] = point.at("j") + 1;
      ASSERT_EQ(value_at(swapped, point), x.plain(moved)) << seed;
    }
  }
}

TEST(Sym, DigitsCancelBothWays) {
  const Shape shape{Sym::dim("batch"), 12, Sym::dim("length"), 32};
  const Sym position = Sym::index("p", product(shape));
  EXPECT_EQ(linearize(delinearize(position, shape), shape), position);
  const Index index = index_variables(shape);
  EXPECT_EQ(delinearize(linearize(index, shape), shape), index);
}

TEST(Sym, ALaneStaysInItsPanel) {
  const Sym lane = Sym::index("lane", 8);
  const Sym vector = Sym::index("vector", 100);
  EXPECT_EQ((vector * 8 + lane) / 32, vector / 4);
  EXPECT_EQ(slope((vector * 8 + lane) % 32, lane), Sym(1));
  EXPECT_EQ(slope(lane / 2, lane), std::nullopt);
}

TEST(Sym, ProvesWhatSchedulesRelyOn) {
  const Sym n = Sym::dim("n");
  EXPECT_TRUE(provably_le(0, n % 16) && provably_lt(n % 16, 16));
  EXPECT_TRUE(provably_le(n, ceil_div(n, 16) * 16));
  EXPECT_TRUE(provably_lt(Sym::index("i", (n - 3) / 2 + 1) * 2 + 2, n));
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_FALSE(provably_le(1, n));
  EXPECT_NE(Sym::dim("n"), Sym::dim("m"));
}

TEST(Sym, OverflowIsAnError) { EXPECT_THROW(Sym(INT64_MAX) * 2, UserError); }

TEST(Sym, ReadsAsArithmetic) {
  const Sym n = Sym::dim("n");
  EXPECT_EQ((n * n * 2 - n + 3).str(), "2*n*n - n + 3");
  EXPECT_EQ(min(ceil_div(n, 2), 7).str(), "min(((n + 1)/2), 7)");
}

TEST(Sym, AnEstimateOfManyDimensionsSaturates) {
  Sym elements = 1;
  for (int axis = 0; axis < 20; ++axis) elements *= Sym::dim(std::to_string(axis));
  EXPECT_GT(estimate(elements), int64_t{1} << 40);
}

}  // namespace
}  // namespace ingot
