// Which iterations of a kernel's loops may use the same element. Where it can't tell, they may.
#pragma once

#include <map>
#include <span>

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// From the outside in.
using Enclosing = std::vector<const Statement*>;

/// How the counter of one iteration compares with that of another.
enum class Direction : uint8_t { Same, Earlier, Later, Any };

class Dependences {
 public:
  struct Loop {
    /// The loops and branches around it.
    Enclosing enclosing;
    Sym counter;
    /// If that depends on sizes and counters alone.
    std::optional<Sym> count;
    /// The count is never larger.
    Sym most;
  };

  /// The kernel's arguments are taken not to overlap.
  explicit Dependences(const Definition& kernel);

  const Loop& of(const Statement& loop) const { return loops_.at(&loop); }
  /// Of an integer in the kernel, in terms of sizes, counters and symbols for what is not known.
  const std::optional<Sym>& value_of(const Expression& x) const { return computed_.at(&x); }

  /// What two iterations of directly nested loops may have in common, in words for the user. Both
  /// are in one iteration of the loops further out. Variables don't count.
  std::optional<std::string> conflict(const Enclosing& band,
                                      std::span<const Direction> directions) const;

 private:
  struct Use {
    int buffer;
    std::vector<std::optional<Sym>> index;
    const Statement* store;
    Enclosing enclosing;
  };
  /// A counter, or an integer that depends on data.
  struct Symbol {
    Sym variable;
    Enclosing enclosing;
    bool is_counter;
  };

  void visit(const Statement& statement);
  void visit_loop(const Statement& loop);
  std::optional<Sym> compute(const Expression& x);
  std::optional<Sym> combine(const Expression& x, const std::vector<std::optional<Sym>>& in) const;
  Sym add_symbol(const Sym& extent, bool is_counter);
  Sym unknown_integer();
  void forget(std::span<const Statement> block);
  bool depends_on_data(const Sym& x) const;
  bool varies_in(const Sym& x, const Statement& loop) const;
  bool stay_apart(const Use& a, const Use& b, int axis, const Enclosing& band,
                  std::span<const Direction> directions) const;

  const Definition& kernel_;
  Enclosing enclosing_;
  std::map<int, Sym> values_;
  std::vector<Symbol> symbols_;
  std::vector<Use> uses_;
  std::map<const Expression*, std::optional<Sym>> computed_;
  std::map<const Statement*, Loop> loops_;
};

}  // namespace ingot::kernels
