#include <utility>

#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {
namespace {

/// As in ": a to b", where the result's type is the last.
void read_last_type(OperationParser& in, Operation& op) {
  in.accept_dictionary(op);
  in.expect(":");
  op.result_types = {in.type()};
  if (in.accept("to") || in.accept("into")) op.result_types = {in.type()};
}

/// As in "%a into %b[%i, %j]". Any part may be missing.
void read_accessed(OperationParser& in, Operation& op) {
  if (in.accept("(")) in.read_operands(op, ")");
  while (in.peek() == '%') {
    op.operands.push_back(in.value_name());
    if (!in.accept(",") && !in.accept("into")) break;
  }
  if (op.name.ends_with("_slice")) {
    for (const char* key : {"static_offsets", "static_sizes", "static_strides"})
      in.read_mixed(op, key);
  } else if (in.accept("[")) {
    in.read_operands(op, "]");
  }
  read_last_type(in, op);
}

/// The type that is written is the first operand's.
void read_query(OperationParser& in, Operation& op) {
  in.accept_dictionary(op);
  read_accessed(in, op);
  op.operand_types = std::exchange(op.result_types, {{Type::Kind::Implied}});
  op.operand_types.resize(op.operands.size(), {Type::Kind::Implied});
}

void read_regrouping(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  in.read_attribute(op, "reassociation");
  if (in.accept("output_shape")) in.read_mixed(op, "static_output_shape");
  read_last_type(in, op);
}

void read_padding(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  in.accept("nofold");
  in.expect("low");
  in.read_mixed(op, "static_low");
  in.expect("high");
  in.read_mixed(op, "static_high");
  in.read_block(op.regions.emplace_back());
  read_last_type(in, op);
}

void read_generate(OperationParser& in, Operation& op) {
  while (in.peek() == '%') {
    op.operands.push_back(in.value_name());
    in.accept(",");
  }
  in.read_block(op.regions.emplace_back());
  read_last_type(in, op);
}

void read_concat(OperationParser& in, Operation& op) {
  for (const char* token : {"dim", "("}) in.expect(token);
  in.read_attribute(op, "dim");
  in.expect(")");
  in.read_usual(op);
}

}  // namespace

Forms tensor_forms() {
  return {
      {"tensor", read_accessed},
      {"tensor.collapse_shape", read_regrouping},
      {"tensor.concat", read_concat},
      {"tensor.dim", read_query},
      {"tensor.expand_shape", read_regrouping},
      {"tensor.extract", read_query},
      {"tensor.generate", read_generate},
      {"tensor.pad", read_padding},
      {"tensor.rank", read_query},
      {"tensor.reshape", nullptr},
      {"tensor.yield", nullptr},
  };
}

}  // namespace ingot::mlir
