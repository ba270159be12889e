// A kernel's expressions as loop IR, for one iteration or for a vector of them.
#pragma once

#include <functional>
#include <optional>

#include "kernels/definition.hpp"
#include "loops/formula.hpp"

namespace ingot::kernels {

struct Computed {
  loops::Register value;
  /// An int64 that depends on sizes and counters alone.
  std::optional<Sym> exact;
};

/// A load or a store, with what is known of its index.
struct Access {
  int buffer;
  std::vector<std::optional<Sym>> index;
  bool is_store;
};

/// What the code that is being written can see.
struct Scope {
  /// The definition's buffers, with the sizes that they have here.
  std::vector<TensorType> types;
  Shape dims;
  /// For each variable, its value if that is exact.
  std::vector<std::optional<Sym>> known;

  std::function<loops::BufferId(int buffer)> buffer;
  std::function<loops::Register(int variable)> read;
  std::function<int(const std::string& message)> fault;

  loops::Lanes lanes;
  /// Each is at least 0 in the lanes that are active.
  std::vector<Sym> facts{};
  std::vector<Access> accesses;
};

/// Where `guard` is false, it reads, writes and checks nothing.
class Evaluator {
 public:
  Evaluator(loops::Builder& b, Scope& scope, loops::Register guard)
      : b_(b), scope_(scope), guard_(guard) {}

  Computed compute(const Expression& x) const;
  void store(const Statement& statement) const;
  void check(loops::Register holds, const std::string& message) const;

  /// The last step of a binary expression.
  static loops::Register combine(const Expression& x, loops::Register a, loops::Register b);

 private:
  loops::Register test(const Sym& non_negative) const;
  Evaluator only_where(loops::Register condition) const { return {b_, scope_, guard_ & condition}; }
  Computed exactly(const Sym& value) const;
  Computed apply(const Expression& x) const;
  Computed divide(const Expression& x) const;
  loops::Register access(int buffer, std::span<const Expression> index, const std::string& message,
                         std::optional<loops::Register> stored) const;

  loops::Builder& b_;
  Scope& scope_;
  loops::Register guard_;
};

}  // namespace ingot::kernels
