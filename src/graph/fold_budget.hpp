#pragma once

#include <unordered_set>

#include "graph/graph.hpp"

namespace ingot {

/// Keeps what a compile computes in proportion to the constants that it reads, so that a tiny file
/// can take neither much memory nor much time.
class FoldBudget {
 public:
  /// A constant of the model earns room, once.
  void earn(const prim::Constant& constant);
  /// Takes what the interpreter needs for a node whose sizes are fixed, if that much is left.
  bool spend(const Node& node);

 private:
  std::unordered_set<const void*> counted_;
  /// In elements.
  double left_ = 1 << 23;
};

}  // namespace ingot
