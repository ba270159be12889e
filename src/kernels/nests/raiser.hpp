// Runs a kernel's statements on a graph: each statement at once, for all iterations of its loops.
// That gives what the loops give if no iteration uses what another has left, but for reductions.
#pragma once

#include <map>

#include "kernels/definition.hpp"
#include "kernels/nests/element.hpp"
#include "kernels/nests/updates.hpp"
#include "ops/nest/loop_nest.hpp"

namespace ingot::kernels {

/// For each variable, its value if that is exact.
using Known = std::vector<std::optional<Sym>>;

/// What a graph knows of a kernel's state before the statements that it computes.
struct Surroundings {
  Shape dims;
  /// Of the buffers.
  std::vector<TensorType> types;
  Known known;
  std::function<Value(int buffer)> contents;
  std::function<Value(int variable)> value;
};

class Raiser {
 public:
  /// Only the loops can compute the statement. The Raiser that throws it is of no further use.
  struct Refusal {};

  Raiser(Graph& graph, Surroundings surroundings);

  void run(std::span<const Statement> block);

  /// The graph is right, and no index is out of range, if each of these is at least 0.
  const Facts& conditions() const { return conditions_; }
  /// It is also right only if these inputs hold no infinity or NaN.
  const Values& assumed_finite() const { return assumed_finite_; }
  bool has_reduced() const { return has_reduced_; }
  /// Of those that the statements have changed.
  const std::map<int, Value>& buffers() const { return buffers_; }
  const std::map<int, Element>& variables() const { return variables_; }

 private:
  struct Access {
    int buffer;
    Index index;
    bool is_store;
    std::optional<ScalarOp> op = {};
  };
  /// A variable that the loops from `depth` on carry, and the guards that were outside those.
  struct Accumulator {
    Element total;
    size_t depth;
    size_t guards;
    std::optional<ScalarOp> op = {};
  };

  // In expressions.cpp.
  Element compute(const Expression& x);
  Element compute_if(const Element& condition, const Expression& x);
  Element exactly(const Sym& x) const;
  Element literal(Scalar x) const;
  Element variable(int number) const;
  Element apply(const Expression& x);
  Element divide(const Expression& x);
  Element load(const Expression& x);
  Sym exact(const Expression& x);
  Index index_of(int buffer, std::span<const Expression> index);
  Value contents(int buffer) const;
  Facts margins(int buffer, const Index& index) const;
  void require(const Sym& non_negative);

  // In raiser.cpp.
  void run(const Statement& statement);
  void assign(const Statement& statement);
  void store(const Statement& statement);
  Value terms_of(const Update& update, const Update::Term& term, size_t first_guard);
  void run_if(const Statement& statement);
  void run_loop(const Statement& loop);
  bool are_independent(std::span<const Access> accesses) const;
  LoopNest nest() const { return {graph_, extents_}; }

  Graph& graph_;
  Surroundings surroundings_;
  /// Of the loops, and the conditions of the branches, around the present statement.
  Shape extents_;
  std::vector<Element> guards_;
  std::map<int, Value> buffers_;
  /// A buffer that is made inside loops has a first axis for each of those.
  std::map<int, size_t> depths_;
  std::map<int, Element> variables_;
  std::map<int, Accumulator> accumulators_;
  std::vector<Access> accesses_;
  Facts conditions_;
  Values assumed_finite_;
  bool has_reduced_ = false;
};

}  // namespace ingot::kernels
