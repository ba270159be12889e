// One operation, as the function that imports it sees it.
#pragma once

#include "import/mlir/scope.hpp"

namespace ingot::mlir {

/// An attribute's names: in the generic form, and in the operation's own if that has another.
struct Key {
  Key(const char* generic, const char* own = nullptr) : generic(generic), own(own) {}

  const char* generic;
  const char* own;
};

/// A region of scalars, with a parameter and a result for each of their parts.
class ScalarRegion {
 public:
  explicit ScalarRegion(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {}

  Exprs operator()(const Exprs& parameters) const;
  /// Applies it to each element of tensors.
  Values map(const Values& operands) const;
  bool uses(int result, int parameter) const;
  /// Where a reducer's result is one commutative operation on its own two parameters, that one.
  std::optional<ScalarOp> operation_of(int result) const;

 private:
  std::shared_ptr<const Graph> graph_;
};

class Op {
 public:
  /// `result_types` stand in for those that it declares.
  Op(Scope& scope, const Operation& syntax, Items operands,
     const std::vector<Type>* result_types = nullptr)
      : scope_(scope),
        syntax_(syntax),
        operands_(std::move(operands)),
        result_types_(result_types ? *result_types : syntax.result_types) {}

  Scope& scope() const { return scope_; }
  Graph& graph() const { return scope_.graph(); }
  const Operation& syntax() const { return syntax_; }

  /// Tuples too.
  const Items& operands() const { return operands_; }
  int count() const { return operands_.size(); }
  /// Without the last ones, in which a custom call may be given the shapes of its results.
  int count_without_shapes() const;
  /// A tensor.
  const Item& input(int position) const;
  /// One that is not complex.
  Value real(int position) const;
  /// A tensor of rank 0.
  const Item& scalar(int position) const;
  /// The tensors from `begin` up to `end`, which must have one shape.
  Items alike(int begin, int end) const;
  /// All operands, of which there must be so many. They must have one type.
  Items uniform(int expected) const;
  /// The elements of an operand of integers, which may be computed as the model runs.
  Shape integers_of(int position, size_t expected) const;
  /// The same where none may be negative.
  Shape sizes_of(int position, size_t expected) const;

  const Type& result_type(int position = 0) const;
  /// It must be fixed.
  Shape result_shape(int position = 0) const;

  const Attribute* find(Key key) const;
  const Attribute& attribute(Key key) const;
  /// In row-major order, however they are written.
  std::vector<int64_t> integers(const Attribute& attribute) const;
  std::vector<int64_t> integers(Key key) const { return integers(attribute(key)); }
  /// There must be so many. Without the attribute, all are `otherwise`.
  std::vector<int64_t> integers(Key key, size_t expected,
                                std::optional<int64_t> otherwise = std::nullopt) const;
  std::vector<int64_t> positive(Key key, size_t expected,
                                std::optional<int64_t> otherwise = 1) const;
  int64_t integer(Key key, std::optional<int64_t> otherwise = std::nullopt) const {
    return integers(key, 1, otherwise)[0];
  }
  /// Distinct axes below `rank`. Without the attribute there are none.
  Axes axes(Key key, int rank) const;
  int axis(Key key, int rank, std::optional<int64_t> otherwise = std::nullopt) const;
  /// Under its key, or else at this position among the bare words.
  std::string_view word(Key key, size_t position = 0) const;
  /// A Dense, a Resource or a Parameter. It has the type `otherwise` unless it has its own.
  Item constant_of(const Attribute& attribute, const Type& otherwise) const;

  const Region& region(int position) const;
  /// It takes scalars of the types of `like`. It must return those of `results`, or else one i1.
  ScalarRegion scalar_region(const Region& region, const Items& like, const Items* results) const;
  ScalarRegion scalar_region(int position, const Items& like, const Items* results) const {
    return scalar_region(region(position), like, results);
  }

 private:
  Scope& scope_;
  const Operation& syntax_;
  Items operands_;
  const std::vector<Type>& result_types_;
};

Axes checked_axes(const std::vector<int64_t>& axes, int rank);
void check_count(std::string_view what, size_t count, size_t expected);

}  // namespace ingot::mlir
