// Floats that are sums of multiples of integers, as those between two quantisations mostly are.
#pragma once

#include <cmath>
#include <optional>
#include <unordered_map>

#include "rewrite/fixed_point/tables.hpp"

namespace ingot::fixed_point {

/// Its `integers` are int32 in the shape of the whole, and its `factor` is a float64 constant that
/// broadcasts to that.
struct Term {
  enum class Kind : uint8_t {
    /// The integers are a LessZeroPoint.
    Bytes,
    /// They are the sums of a matmul or a convolution.
    Product,
    Other,
  };

  Kind kind;
  Value integers;
  Value factor;
  /// No integer is further from 0.
  double bound;
};

/// clamp(sum of factor * integers + offset, low, high).
struct Linear {
  std::vector<Term> terms;
  Value offset;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  bool is_clamped() const { return low > -HUGE_VAL || high < HUGE_VAL; }
  /// Whether it is one term, and nothing else.
  bool is_plain() const;
  int product_count() const;
  /// The most that its terms can add up to.
  double reach() const;
  /// Nothing if the bounds would differ from one element to the next.
  std::optional<Linear> times(Value factor) const;
  std::optional<Linear> plus(Value addend) const;
};

/// Add, Min or Max, if the node is that reduction of floats.
std::optional<ScalarOp> reduction_of(const Node& node);

/// Finds the linear forms of a graph's values. It adds their integers to that graph.
class LinearForms {
 public:
  explicit LinearForms(Tables& tables) : tables_(tables) {}

  const std::optional<Linear>& of(Value x);

 private:
  std::optional<Linear> derive(const Node& node);
  std::optional<Linear> of_map(const Node& node);
  std::optional<Linear> of_product(const Node& node);
  std::optional<Linear> of_sum(const Node& node);

  Tables& tables_;
  std::unordered_map<Value, std::optional<Linear>> forms_;
};

}  // namespace ingot::fixed_point
