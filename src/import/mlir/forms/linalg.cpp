#include "base/text.hpp"
#include "base/vectors.hpp"
#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {
namespace {

/// As in "ins(%a, %b : f32, f32)". Returns their types.
std::vector<Type> read_group(OperationParser& in, Operation& op, std::string_view keyword) {
  std::vector<Type> types;
  if (!in.accept(keyword)) return types;
  in.expect("(");
  if (in.accept(")")) return types;
  in.read_operands(op, ":");
  in.list_until(")", [&] { types.push_back(in.type()); });
  op.operand_types = joined(op.operand_types, types);
  if (op.operand_types.size() != op.operands.size())
    in.fail_at(op.place, "it must have a type for each operand");
  return types;
}

/// The results have the types of the outs.
void read_ins_and_outs(OperationParser& in, Operation& op) {
  read_group(in, op, "ins");
  if (!in.sees("outs")) in.fail_expecting("'outs'");
  op.result_types = read_group(in, op, "outs");
}

void accept_keyed(OperationParser& in, Operation& op, std::string_view key) {
  if (!in.accept(key)) return;
  in.expect("=");
  in.read_attribute(op, key);
}

void accept_results(OperationParser& in, Operation& op) {
  if (in.accept("->")) op.result_types = in.result_types();
}

void read_named(OperationParser& in, Operation& op) {
  if (in.peek() == '<') in.read_attribute(op, "kind");
  if (in.accept("dimension")) {
    in.expect("(");
    in.read_attribute(op, "dimension");
    in.expect(")");
  }
  for (const char* key : {"kind", "indexing_maps"}) accept_keyed(in, op, key);
  in.accept_dictionary(op);
  read_ins_and_outs(in, op);
  for (const char* key : {"permutation", "dimensions"}) accept_keyed(in, op, key);
  in.accept_dictionary(op);
  accept_results(in, op);
}

void read_loops(OperationParser& in, Operation& op) {
  in.read_attribute(op, "");
  op.attributes = std::vector(op.attributes[0].items);
  read_ins_and_outs(in, op);
  if (in.accept("attrs")) {
    in.expect("=");
    in.read_dictionary(op);
  }
  in.read_block(op.regions.emplace_back());
  accept_results(in, op);
}

/// The body of a map or a reduction may be only the name of an operation, in braces.
void read_with_body(OperationParser& in, Operation& op) {
  Operation applied{.place = op.place, .results = {"%.result"}};
  if (in.accept("{")) {
    applied.name = in.word("an operation");
    in.accept_dictionary(applied);
    in.expect("}");
  }
  read_named(in, op);
  Region& region = op.regions.emplace_back();
  if (applied.name.empty()) {
    in.expect("(");
    in.list_until(")", [&] { in.read_argument(region); });
    return in.read_block(region);
  }
  if (op.result_types.size() != 1) in.fail_at(op.place, "it must have one result");
  for (size_t i = 0; i < op.operands.size(); ++i) {
    applied.operands.push_back(fmt::format("%.{}", i));
    region.arguments.emplace_back(applied.operands.back(), Type{Type::Kind::Implied});
  }
  if (op.name == "linalg.map") {
    applied.operands.pop_back();
  } else {
    std::ranges::reverse(applied.operands);
  }
  const Type& result = op.result_types[0];
  applied.result_types = {
      {.kind = result.kind, .text = result.text, .element = result.element, .is_scalar = true}};
  region.operations = {applied, {op.place, "linalg.yield", {}, applied.results}};
}

void read_pack(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  if (in.accept("padding_value")) {
    in.expect("(");
    in.read_operands(op, ":");
    in.type();
    in.expect(")");
  }
  for (const char* key : {"outer_dims_perm", "inner_dims_pos"}) accept_keyed(in, op, key);
  for (const char* token : {"inner_tiles", "="}) in.expect(token);
  in.read_mixed(op, "static_inner_tiles");
  in.expect("into");
  op.operands.insert(op.operands.begin() + 1, in.value_name());
  in.read_generic_end(op);
}

/// Its attributes are as in "key = value" or "key(value)".
void read_extended(OperationParser& in, Operation& op) {
  in.accept_dictionary(op);
  while (!in.sees("ins") && !in.sees("outs")) {
    const std::string_view key = in.word("an attribute's name");
    const bool is_in_brackets = in.accept("(");
    if (!is_in_brackets) in.expect("=");
    in.read_attribute(op, key);
    if (is_in_brackets) in.expect(")");
  }
  read_ins_and_outs(in, op);
  read_group(in, op, "index_base");
  if (in.peek() == '{') in.read_block(op.regions.emplace_back());
  if (!in.accept("->")) return;
  op.result_types = in.result_types();
  while (in.accept(",")) op.result_types.push_back(in.type());
}

void read_loop_index(OperationParser& in, Operation& op) {
  in.read_attribute(op, "dim");
  in.read_generic_end(op);
}

}  // namespace

Forms linalg_forms() {
  return {
      {"iree_linalg_ext", read_extended},
      {"iree_linalg_ext.yield", nullptr},
      {"linalg", read_named},
      {"linalg.generic", read_loops},
      {"linalg.index", read_loop_index},
      {"linalg.map", read_with_body},
      {"linalg.pack", read_pack},
      {"linalg.reduce", read_with_body},
      {"linalg.unpack", read_pack},
      {"linalg.yield", nullptr},
      {"tensor.pack", read_pack},
      {"tensor.unpack", read_pack},
  };
}

}  // namespace ingot::mlir
