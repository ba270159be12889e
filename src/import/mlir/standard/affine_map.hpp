#pragma once

#include "import/mlir/op.hpp"

namespace ingot::mlir {

/// As in "(d0, d1)[s0] -> (d0 * 2 + s0, d1 mod 4)". Its dimensions and then its symbols are its
/// arguments.
class AffineMap {
 public:
  AffineMap(const Attribute& attribute, const Lines& lines);

  int arity() const { return arity_; }
  Index operator()(const Index& arguments) const;
  Values operator()(Graph& graph, const Values& arguments) const;

 private:
  class Reader;

  struct Step {
    enum class Kind : uint8_t { Argument, Number, Add, Subtract, Multiply, Floor, Ceil, Modulo };

    Kind kind;
    /// A number, or an argument's position.
    int64_t value = 0;
  };

  template <typename T>
  std::vector<T> run(const std::vector<T>& arguments,
                     const std::function<T(int64_t)>& number) const;

  int arity_ = 0;
  /// For a machine with a stack, on which they leave the results.
  std::vector<Step> steps_;
};

}  // namespace ingot::mlir
