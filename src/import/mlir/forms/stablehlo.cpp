#include "base/vectors.hpp"
#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {
namespace {

void read_reduce(OperationParser& in, Operation& op) {
  std::vector<std::string> initial;
  do {
    in.expect("(");
    op.operands.push_back(in.value_name());
    for (const char* token : {"init", ":"}) in.expect(token);
    initial.push_back(in.value_name());
    in.expect(")");
  } while (in.accept(","));
  op.operands = joined(op.operands, initial);
  const std::string_view applied = in.accept("applies") ? in.word("an operation") : "";
  in.expect("across");
  in.read_usual(op);

  Region& region = op.regions.emplace_back();
  if (!applied.empty()) {
    if (op.operand_types.size() != 2)
      in.fail_at(op.place, "with 'applies', it has one operand and one initial value");
    const Type& scalar = op.operand_types[1];
    region.arguments = {{"%.a", scalar}, {"%.b", scalar}};
    region.operations = {{op.place, applied, {"%.c"}, {"%.a", "%.b"}, {}, {}, {}, {scalar}},
                         {op.place, "stablehlo.return", {}, {"%.c"}}};
    return;
  }
  // The arguments come in pairs, and the block takes the first of each before any second.
  in.expect("reducer");
  Region seconds;
  while (in.accept("(")) {
    in.read_argument(region);
    in.expect(",");
    in.read_argument(seconds);
    in.expect(")");
  }
  region.arguments = joined(region.arguments, seconds.arguments);
  in.read_block(region);
}

void read_while(OperationParser& in, Operation& op) {
  Region region;
  in.expect("(");
  in.list_until(")", [&] {
    region.arguments.emplace_back(in.value_name(), Type());
    in.expect("=");
    op.operands.push_back(in.value_name());
  });
  if (in.accept(":")) {
    do op.result_types.push_back(in.type());
    while (in.accept(","));
  }
  if (op.result_types.size() != op.operands.size())
    in.fail_at(op.place, "it must have a type for each value that it carries");
  for (size_t i = 0; i < op.operands.size(); ++i) region.arguments[i].second = op.result_types[i];
  if (in.accept("attributes")) in.dictionary();
  for (const char* keyword : {"cond", "do"}) {
    in.expect(keyword);
    in.read_block(op.regions.emplace_back(region));
  }
}

/// IREE's tests give a constant a type with open sizes in this way.
void read_dynamic_constant(OperationParser& in, Operation& op) {
  op.attributes.push_back(in.attribute(true));
  in.expect("->");
  op.result_types = {in.type()};
}

}  // namespace

Forms stablehlo_forms() {
  return {{"flow.tensor.dynamic_constant", read_dynamic_constant},
          {"stablehlo.reduce", read_reduce},
          {"stablehlo.while", read_while}};
}

}  // namespace ingot::mlir
