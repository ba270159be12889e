// MLIR's text as a tree. It points into that text.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ingot/error.hpp"
#include "ingot/tensor.hpp"

namespace ingot::mlir {

struct QuantizedType;

struct Type {
  /// A scalar is a tensor of rank 0, and a token is a tuple of nothing. An operation's own form
  /// may leave its result's type Implied, and so is that of a buffer's tensor.
  enum class Kind : uint8_t { Tensor, Tuple, Implied, Unsupported };

  Kind kind = Kind::Unsupported;
  std::string_view text;
  DType element = DType::F32;
  /// -1 where a size is chosen at run time.
  std::vector<int64_t> shape;
  std::vector<Type> members;
  /// Of a function's argument or result, from its attribute ingot.name.
  std::string_view port_name;
  bool is_scalar = false;
  /// Of a tensor whose `element` is the integer that a quantised type stores.
  std::shared_ptr<const QuantizedType> quantized;
};

struct Attribute {
  /// A Word is also a number, a symbol or the contents of a string.
  enum class Kind : uint8_t { Word, List, Dictionary, Dense, Resource, Parameter, Opaque };

  Kind kind = Kind::Opaque;
  std::string_view text;
  /// Its key, if it is in a dictionary.
  std::string_view name;
  std::vector<Attribute> items;
  std::optional<Type> type;
  /// Of a Dense or a Resource, once they have been read.
  mutable std::optional<Tensor> elements;
  /// Whether its operation has been asked for it by its key.
  mutable bool is_read = false;
};

/// In a list of sizes or offsets, it stands for the next operand.
inline constexpr std::string_view kDynamic = "-9223372036854775808";

struct Operation;

/// It has one block, whose last operation returns.
struct Region {
  std::vector<std::pair<std::string, Type>> arguments;
  std::vector<Operation> operations;
};

/// Whether it was written in its own form or in the generic one.
struct Operation {
  /// Where it starts in the text.
  const char* place;
  std::string_view name;
  std::vector<std::string> results;
  std::vector<std::string> operands;
  /// Those that have no key, such as a comparison's GT, have an empty name.
  std::vector<Attribute> attributes;
  std::vector<Region> regions;
  /// Empty if its form leaves them out.
  std::vector<Type> operand_types;
  std::vector<Type> result_types;
  const char* end = nullptr;

  /// Also looks inside dictionaries, as of dimension numbers. Null if there is none.
  const Attribute* find(std::string_view key) const;
  /// Empty if there are fewer words without a key.
  std::string_view word(size_t position) const;
  /// The function that a call or a custom call names.
  std::string_view callee() const;
};

/// Whether it ends a region, and its operands are what that gives.
bool is_terminator(std::string_view name);

struct Function {
  std::string_view name;
  bool is_public;
  const char* place;
  Region body;
  /// None if the generic form is all that says them.
  std::optional<std::vector<Type>> results;
  /// Where its text ends.
  const char* end = nullptr;
  bool is_initializer = false;
  /// The globals whose values follow its own arguments, and its own results.
  std::set<std::string_view> variables;
  std::set<std::string_view> changed;
};

struct Global {
  std::string_view name;
  const char* place;
  bool is_mutable = false;
  Type type;
  std::optional<Attribute> initial;
};

/// A file of tests may have several, between lines of "// -----".
struct Module {
  std::vector<Function> functions;
  std::map<std::string_view, Global> globals;
  /// Its mhlo.num_replicas and mhlo.num_partitions, or 0 for one that it doesn't give.
  int64_t replicas = 0;
  int64_t partitions = 0;
  /// In hexadecimal.
  std::map<std::string_view, std::string_view> resources;
};

/// An error that says its place already, which the calls and the regions around it don't repeat.
class Located : public UserError {
 public:
  using UserError::UserError;
};

/// Tells lines and columns, both from 1.
class Lines {
 public:
  explicit Lines(std::string_view text);

  std::pair<size_t, size_t> locate(const char* place) const;
  /// As in "line 3, column 5".
  std::string describe(const char* place) const;
  /// Throws a Located.
  [[noreturn]] void fail_at(const char* place, std::string_view message, Cause cause = {}) const;

 private:
  std::vector<const char*> starts_;
};

}  // namespace ingot::mlir
