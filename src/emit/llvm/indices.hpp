#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "base/sym.hpp"

namespace ingot::emit {

/// Computes Syms as int64 values. Terms of outer variables are summed first, so that the part of
/// an address that a loop doesn't change can leave the loop.
class Indices {
 public:
  explicit Indices(llvm::IRBuilder<>& b) : b_(b) {}

  /// A variable that is bound later counts as further in.
  void bind(const Sym& variable, llvm::Value* value);

  llvm::Value* value(const Sym& x);
  /// The address of element `offset`.
  llvm::Value* element(llvm::Type* type, llvm::Value* base, const Sym& offset);

 private:
  struct Computed {
    llvm::Value* value;
    int depth;
  };

  std::vector<Computed> outermost_first(const Sym& x);
  Computed compute(const Sym& x);
  Computed compute(const Atom& atom);

  llvm::IRBuilder<>& b_;
  std::unordered_map<const Atom*, Computed> variables_;
  std::vector<Sym> bound_;
};

}  // namespace ingot::emit
