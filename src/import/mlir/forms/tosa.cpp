#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir::tosa {
namespace {

/// Attributes are in a dictionary, or since LLVM 23 as in "axis(1)" and "nan_mode<IGNORE>".
void read_operator(OperationParser& in, Operation& op) {
  while (!in.accept(":")) {
    if (std::string_view("%{<@").find(in.peek()) != std::string_view::npos) {
      in.read_item(op, false);
    } else if (!in.accept(",")) {
      const std::string_view key = in.word("':' and the operation's types");
      const bool is_case = in.accept("<");
      if (!is_case) in.expect("(");
      op.attributes.push_back(in.attribute(true));
      op.attributes.back().name = key;
      in.expect(is_case ? ">" : ")");
    }
  }
  in.read_types(op);
}

void read_yield(OperationParser& in, Operation& op) {
  in.peek() == '%' ? in.read_usual(op) : void(in.accept(":"));
}

/// As in "(%argument = %operand)".
Region read_bindings(OperationParser& in, Operation& op) {
  Region bound;
  if (!in.accept("(")) return bound;
  in.list_until(")", [&] {
    bound.arguments.emplace_back(in.value_name(), Type{Type::Kind::Implied});
    in.expect("=");
    op.operands.push_back(in.value_name());
  });
  return bound;
}

/// A region may name its arguments again, and may leave out a yield of nothing.
void read_regions(OperationParser& in, Operation& op, const Region& bound, const char* keyword) {
  for (int i = 0; i < 2; ++i) {
    if (i > 0) in.expect(keyword);
    Region& region = op.regions.emplace_back();
    in.read_block(region);
    if (region.arguments.empty()) region.arguments = bound.arguments;
    if (region.operations.empty() || !is_terminator(region.operations.back().name))
      region.operations.push_back({op.place, "tosa.yield"});
  }
  in.accept("attributes");
  in.accept_dictionary(op);
}

void read_cond_if(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  const Region bound = read_bindings(in, op);
  if (in.accept(":")) in.type();
  if (in.peek() == '(') in.result_types();
  if (in.accept("->")) op.result_types = in.result_types();
  read_regions(in, op, bound, "else");
}

void read_while_loop(OperationParser& in, Operation& op) {
  const Region bound = read_bindings(in, op);
  in.expect(":");
  in.read_types(op);
  read_regions(in, op, bound, "do");
}

}  // namespace

Forms forms() {
  return {
      {"tosa", read_operator},
      {"tosa.cond_if", read_cond_if},
      {"tosa.while_loop", read_while_loop},
      {"tosa.yield", read_yield},
  };
}

}  // namespace ingot::mlir::tosa
