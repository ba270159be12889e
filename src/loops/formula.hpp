// What to compute at one point, kept apart from the loops that visit the points.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "loops/builder.hpp"

namespace ingot::loops {

/// Straight-line scalar code in terms of free index variables. It uses its user's buffers.
struct Formula {
  Function code;
  std::vector<RegisterId> results;

  static Formula trace(const std::function<Registers(Builder&)>& body);

  /// The addresses that it loads from or stores to.
  std::vector<Address> addresses() const;
  /// The expressions whose sign it tests.
  std::vector<Sym> tests() const;
  /// Every expression in it.
  std::vector<Sym> expressions() const;
  /// Roughly, instructions for one point.
  int64_t cost() const;
};

/// The lanes of a vector: consecutive points along one axis.
struct Lanes {
  /// An index variable that counts the lanes, or 0 for a scalar.
  Sym index = 0;
  /// Which lanes exist, if not all. The first always does.
  std::optional<Register> mask = std::nullopt;

  static Lanes of(int count) { return {Sym::index("lane", count)}; }
  int count() const { return index.atom() ? index.atom()->a.constant_term() : 1; }
};

/// Emits a formula for the point that `bindings` give. Where they mention `lanes.index`, the code
/// becomes vector code; what is the same in all lanes stays scalar.
Registers instantiate(Builder& b, const Formula& formula, const Bindings& bindings,
                      const Lanes& lanes = {}, const Registers& parameters = {});

struct Instance {
  Bindings bindings;
  Registers parameters;
  /// It takes the place of the lanes' own.
  std::optional<Register> mask = std::nullopt;
};

/// Emits a formula for several points, an operation of each in turn. A core looks too few
/// instructions ahead to overlap long chains of them that come one after the other.
void instantiate_interleaved(Builder& b, const Formula& formula,
                             const std::vector<Instance>& instances, const Lanes& lanes);

/// Whether an expression of `lanes.index` is at least 0, in each lane.
Register test_lanes(Builder& b, const Sym& non_negative, const Lanes& lanes);

}  // namespace ingot::loops
