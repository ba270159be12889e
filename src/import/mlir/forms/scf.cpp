#include <algorithm>

#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {
namespace {

/// A yield of nothing may be left out.
void read_yielding(OperationParser& in, Operation& op, Region region = {}) {
  in.read_block(region);
  if (region.operations.empty() || !is_terminator(region.operations.back().name))
    region.operations.push_back({op.place, "scf.yield"});
  op.regions.push_back(std::move(region));
}

void accept_arrow(OperationParser& in, Operation& op) {
  if (in.accept("->")) op.result_types = in.result_types();
}

/// As in "%argument = %operand".
void read_binding(OperationParser& in, Operation& op, Region& region) {
  region.arguments.emplace_back(in.value_name(), Type{Type::Kind::Implied});
  in.expect("=");
  op.operands.push_back(in.value_name());
}

void read_for(OperationParser& in, Operation& op) {
  Region region;
  read_binding(in, op, region);
  for (const char* keyword : {"to", "step"}) {
    in.expect(keyword);
    op.operands.push_back(in.value_name());
  }
  if (in.accept("iter_args")) {
    in.expect("(");
    in.list_until(")", [&] { read_binding(in, op, region); });
  }
  accept_arrow(in, op);
  if (in.accept(":")) region.arguments[0].second = in.type();
  read_yielding(in, op, std::move(region));
  in.accept_dictionary(op);
}

void read_if(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  accept_arrow(in, op);
  read_yielding(in, op);
  in.accept("else") ? read_yielding(in, op) : void(op.regions.emplace_back());
  in.accept_dictionary(op);
}

void read_scf_while(OperationParser& in, Operation& op) {
  Region before;
  if (in.accept("(")) in.list_until(")", [&] { read_binding(in, op, before); });
  in.expect(":");
  in.read_types(op);
  read_yielding(in, op, std::move(before));
  in.expect("do");
  read_yielding(in, op);
  if (in.accept("attributes")) in.read_dictionary(op);
}

void read_condition(OperationParser& in, Operation& op) {
  in.expect("(");
  in.read_operands(op, ")");
  in.accept_dictionary(op);
  if (in.peek() == '%') in.read_usual(op);
}

/// The default region is written last, and is the first.
void read_switch(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  in.accept_dictionary(op);
  accept_arrow(in, op);
  Attribute cases{Attribute::Kind::List, "", "cases"};
  while (in.accept("case")) {
    cases.items.push_back({Attribute::Kind::Word, in.word("a number")});
    read_yielding(in, op);
  }
  op.attributes.push_back(std::move(cases));
  in.expect("default");
  read_yielding(in, op);
  std::ranges::rotate(op.regions, op.regions.end() - 1);
}

void read_execute(OperationParser& in, Operation& op) {
  accept_arrow(in, op);
  in.accept("no_inline");
  read_yielding(in, op);
  in.accept_dictionary(op);
}

}  // namespace

Forms scf_forms() {
  return {
      {"scf.condition", read_condition},
      {"scf.execute_region", read_execute},
      {"scf.for", read_for},
      {"scf.if", read_if},
      {"scf.index_switch", read_switch},
      {"scf.while", read_scf_while},
  };
}

}  // namespace ingot::mlir
