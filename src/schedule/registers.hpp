// Work that stays in a few vector registers.
#pragma once

#include <functional>
#include <vector>

#include "loops/builder.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// The sums of a few rows of a product, each a few vectors long.
class RegisterTile {
 public:
  RegisterTile(int rows, int vectors,
               const std::function<loops::Register(int row, int vector)>& initial);

  /// Adds lhs(row) * rhs(vector) to each. If those are narrower than the sums, they are the
  /// operands of a Dot.
  void multiply_add(const std::function<loops::Register(int row)>& lhs,
                    const std::function<loops::Register(int vector)>& rhs) const;
  /// Adds the term of a paired contraction to each. The operands also take the place in the triple.
  void multiply_add_paired(const std::function<loops::Register(int row, int place)>& lhs,
                           const std::function<loops::Register(int vector, int place)>& rhs) const;
  loops::Register get(int row, int vector) const { return sums_[row * vectors_ + vector].get(); }
  void set(int row, int vector, loops::Register x) const { sums_[row * vectors_ + vector].set(x); }
  const std::vector<loops::Variable>& variables() const { return sums_; }

 private:
  int rows_;
  int vectors_;
  std::vector<loops::Variable> sums_;
};

/// From a float as it is stored to float32, in one instruction if the core has it.
loops::Register widen_stored(loops::Register held, DType type, const Core& core);

/// Of a square of as many vectors as each has lanes, which is a power of two.
loops::Registers transposed(loops::Registers rows);

/// Merges the halves of vectors until one lane is left.
loops::Registers fold_lanes(
    loops::Registers vectors, int lanes,
    const std::function<loops::Registers(const loops::Registers&, const loops::Registers&)>& merge);

}  // namespace ingot::schedule
