// The forms of globals, and of IREE's util and hal.
#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir::iree {
namespace {

void read_store(OperationParser& in, Operation& op) {
  op.attributes.push_back({Attribute::Kind::Word, in.symbol()});
  in.expect("=");
  in.read_usual(op);
}

void read_load(OperationParser& in, Operation& op) {
  in.accept("immutable");
  in.read_usual(op);
}

/// What it promises of its operands is left out.
void read_assumption(OperationParser& in, Operation& op) {
  do {
    op.operands.push_back(in.value_name());
    in.skip_brackets();
  } while (in.accept(","));
  in.read_generic_end(op);
}

void read_status_check(OperationParser& in, Operation& op) {
  op.operands.push_back(in.value_name());
  if (in.accept(",")) op.attributes.push_back({Attribute::Kind::Word, in.string(), "message"});
}

/// A fence or a device means nothing to a call that returns when it is done.
void read_ignored(OperationParser& in, Operation& op) {
  in.skip_statement();
  op.result_types.resize(op.results.size(), {Type::Kind::Implied});
}

/// With the device, the fence and the name around it.
void read_wrapped_operand(OperationParser& in, Operation& op) {
  if (in.accept("on")) in.skip_brackets();
  if (in.accept("wait")) {
    in.skip_brackets();
    in.expect("=>");
  }
  in.accept("consume");
  op.operands.push_back(in.value_name());
  if (in.peek() == '"') in.string();
  in.expect(":");
}

void skip_sizes_and_attributes(OperationParser& in) {
  while (in.peek() == '{') in.skip_brackets();
}

/// The caller's type may come before the tensor's own.
Type read_encoded_type(OperationParser& in, Operation& op, std::string_view key) {
  const Type encoding = in.type();
  op.attributes.push_back({.name = key, .type = encoding});
  const Type own = in.accept("as") ? in.type() : encoding;
  skip_sizes_and_attributes(in);
  return own;
}

void read_import(OperationParser& in, Operation& op) {
  read_wrapped_operand(in, op);
  in.type();
  in.expect("->");
  op.result_types = {read_encoded_type(in, op, "target_encoding")};
}

void read_export(OperationParser& in, Operation& op) {
  read_wrapped_operand(in, op);
  op.operand_types = {read_encoded_type(in, op, "source_encoding")};
  in.expect("->");
  op.result_types = {in.type()};
  skip_sizes_and_attributes(in);
}

void read_alias(OperationParser& in, Operation& op) {
  read_wrapped_operand(in, op);
  op.result_types = {in.type()};
  skip_sizes_and_attributes(in);
  in.expect("to");
  op.operands.push_back(in.value_name());
  in.expect(":");
  in.type();
  skip_sizes_and_attributes(in);
}

void read_barrier(OperationParser& in, Operation& op) {
  for (const char* token : {"join", "("}) in.expect(token);
  in.list_until(":", [&] { op.operands.push_back(in.value_name()); });
  in.list_until(")", [&] { op.result_types.push_back(in.type()); });
  in.expect("=>");
  op.operands.push_back(in.value_name());
  in.expect(":");
  in.type();
  if (in.accept("attributes")) in.dictionary();
}

void read_buffer_size(OperationParser& in, Operation& op) {
  in.expect("<");
  op.operands.push_back(in.value_name());
  in.expect(":");
  in.type();
  for (const char* token : {">", "["}) in.expect(token);
  op.attributes.push_back({Attribute::Kind::Word, in.word("an axis"), "index"});
  in.expect("]");
  in.read_generic_end(op);
}

}  // namespace

Forms forms() {
  return {
      {"hal", read_ignored},
      {"hal.buffer_view.dim", read_buffer_size},
      {"hal.tensor.alias", read_alias},
      {"hal.tensor.barrier", read_barrier},
      {"hal.tensor.export", read_export},
      {"hal.tensor.import", read_import},
      {"ml_program.global_store", read_store},
      {"util.assume.int", read_assumption},
      {"util.global.load", read_load},
      {"util.status.check_ok", read_status_check},
  };
}

}  // namespace ingot::mlir::iree
