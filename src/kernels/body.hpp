// A kernel's statements as loop IR. A loop runs as vectors where no iteration can tell.
#pragma once

#include <map>
#include <span>

#include "kernels/evaluator.hpp"
#include "target/core.hpp"

namespace ingot::kernels {

class BodyWriter {
 public:
  /// It gives the scope its `read`. Where buffers may overlap, every loop runs in order.
  BodyWriter(loops::Builder& b, const Definition& kernel, Scope& scope, const Core& target);

  void write(std::span<const Statement> block);
  /// Runs `count` iterations of a loop, from `first`.
  void write_iterations(const Statement& loop, const Sym& total, const Sym& first,
                        const Sym& count);
  void clear(int buffer);

  const loops::Variable& variable(int number) const { return variables_[number]; }
  /// Roughly, the instructions so far, in terms of dimensions.
  const Sym& cost() const { return cost_; }
  bool has_vectors() const { return has_vectors_; }

 private:
  /// The state inside a loop that runs as vectors.
  struct Vectors {
    std::map<int, loops::Variable> own;
    VariableSet reduced;
    /// Something in it differs between lanes that can't.
    bool is_impossible = false;
    /// If it fetches ahead, the cache lines that it has asked for, each with its buffer.
    std::optional<std::vector<std::pair<int, Sym>>> fetched = {};
  };

  struct VectorPlan {
    /// 1 if the loop must run in order.
    int lanes = 1;
    /// Where a run of consecutive stores starts. A vector that straddles cache lines is slow.
    std::optional<loops::Address> first_stored;
  };

  Evaluator evaluator() const { return {b_, scope_, guard_}; }
  void forget(const VariableSet& variables);
  void write(const Statement& statement);
  void assign(const Statement& statement);
  void reduce(const Statement& statement);
  /// Counts iterations, and after many lets the caller stop the kernel.
  void count_towards_stop(const Sym& iterations);
  void write_if(const Statement& statement);
  void write_while(const Statement& loop);
  void write_for(const Statement& loop);
  void write_iteration(const Statement& loop, const Sym& counter);
  void write_in_order(const Statement& loop, const Sym& first, const Sym& count);
  void write_vector(const Statement& loop, const Sym& first, const loops::Lanes& lanes,
                    bool fetches_ahead = false);
  void fetch_ahead(const Access& access);
  /// Returns how many iterations that took.
  Sym write_until_aligned(const Statement& loop, const Sym& first, const Sym& count,
                          const VectorPlan& plan);
  VectorPlan plan_vectors(const Statement& loop, const Sym& first, const Sym& count);

  loops::Builder& b_;
  const Definition& kernel_;
  Scope& scope_;
  const Core& target_;
  loops::Register guard_;
  std::vector<loops::Variable> variables_;
  loops::Variable iterations_;
  std::optional<Vectors> vectors_;
  bool has_vectors_ = false;
  Sym cost_;
  /// Of the loops that are being written, by their counters.
  std::map<int, Sym> counts_;
  /// How often the statement that is being written runs.
  Sym repeats_ = 1;
};

}  // namespace ingot::kernels
