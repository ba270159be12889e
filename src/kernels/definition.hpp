// A user's kernel, as the Python package reads it: typed, with explicit casts, and with each loop
// counting from 0.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/scalar_op.hpp"
#include "base/shape.hpp"
#include "ingot/tensor.hpp"

namespace ingot::kernels {

struct Expression {
  /// And, Or and Choose evaluate only the operands that they need. FloorDivide and Modulo round
  /// down, and Larger and Smaller give the first operand unless the second beats it, as in Python.
  enum class Kind : uint8_t {
    Literal,
    Variable,
    Size,
    Load,
    Apply,
    And,
    Or,
    Choose,
    FloorDivide,
    Modulo,
    Larger,
    Smaller,
    IntegerPower
  };

  Kind kind;
  DType dtype;
  std::vector<Expression> operands;
  /// Of a variable, a dimension or a buffer; or an exponent.
  int number = 0;
  ScalarOp op = ScalarOp::Add;
  Scalar literal;
  /// For an error when it runs.
  std::string message;
};

using VariableSet = std::set<int>;

/// What the user's requests call a loop, and what they ask of it.
struct Handling {
  /// Of its variable.
  std::string name;
  /// As it was written: which of the outermost loops it is in, which of that one's, and so on.
  std::vector<int> position;
  /// It must not become a part of a graph, or it must.
  bool runs_as_loop = false;
  bool is_fused = false;
  bool is_vectorized = false;
  /// If it is parallel, that is not on the user's word.
  bool needs_proof = false;
  /// Of its body, or 0 if the compiler chooses.
  int64_t copies = 0;
};

struct Statement {
  /// Store has the index and then the value. Clear zeroes a local buffer.
  enum class Kind : uint8_t { Assign, Store, Clear, Assert, If, While, For, Parallel };

  Kind kind;
  /// Of a variable or a buffer.
  int number = 0;
  std::vector<Expression> expressions;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
  std::string message;
  Handling handling;

  /// The variables whose values may still be read before it, and after it.
  VariableSet live_before;
  VariableSet live_after;

  bool is_loop() const { return kind >= Kind::While; }
};

using Statements = std::vector<Statement>;

struct Buffer {
  std::string name;
  /// Its sizes are in terms of the definition's dimensions.
  TensorType type;
  bool is_written = false;
  /// An argument that is a plain number, and its default.
  bool is_number = false;
  std::optional<Scalar> default_value;
  /// The elements of a constant table, which nothing writes.
  std::optional<Tensor> table;
};

struct Variable {
  std::string name;
  DType dtype;
};

struct Definition {
  std::string name;
  /// What it was read from.
  std::string text;
  Shape dims;
  /// The arguments, and then the local buffers and the tables.
  std::vector<Buffer> buffers;
  int argument_count = 0;
  std::vector<Variable> variables;
  Statements body;
  /// With its loops as the user has asked for them, if at all.
  std::shared_ptr<const Definition> arranged;

  /// What runs where no buffers overlap.
  const Definition& as_arranged() const { return arranged ? *arranged : *this; }
};

/// Reads the JSON that python/ingot/_kernels/reader.py writes.
Definition parse_definition(std::string_view text);

}  // namespace ingot::kernels
