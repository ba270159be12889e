// The forms of arith, math, complex, affine and cf.
#include "base/vectors.hpp"
#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {
namespace {

/// Reads up to the first type, and returns that.
Type read_up_to_type(OperationParser& in, Operation& op) {
  do op.operands.push_back(in.value_name());
  while (in.accept(","));
  while (true) {
    if (in.accept("fastmath") || in.accept("overflow")) {
      in.skip_brackets();
    } else if (in.sees("downward") || in.sees("upward") || in.sees("toward_zero") ||
               in.sees("to_nearest_away")) {
      in.read_attribute(op, "roundingmode");
    } else if (!in.accept("exact") && !in.accept("nneg") && !in.accept("to_nearest_even")) {
      break;
    }
  }
  in.accept_dictionary(op);
  in.expect(":");
  return in.type();
}

/// One type serves all operands, unless each has its own. The results' follow from theirs, or come
/// after "to".
void read_elementwise(OperationParser& in, Operation& op) {
  std::vector<Type> types{read_up_to_type(in, op)};
  while (in.accept(",")) types.push_back(in.type());
  const Type implied{Type::Kind::Implied};
  if (op.name == "arith.select") {
    types = {types.size() > 1 ? types[0] : implied, types.back(), types.back()};
  } else if (types.size() == 1 || op.name.ends_with("_extended")) {
    types = std::vector(op.operands.size(), types[0]);
  }
  op.operand_types = std::move(types);
  op.result_types.assign(op.results.size(), in.accept("to") ? in.type() : implied);
}

void read_comparison(OperationParser& in, Operation& op) {
  in.read_attribute(op, "predicate");
  in.expect(",");
  read_elementwise(in, op);
}

void read_constant(OperationParser& in, Operation& op) {
  in.accept_dictionary(op);
  const bool is_bool = in.sees("true") || in.sees("false");
  in.read_attribute(op, "value");
  in.accept_dictionary(op);
  op.result_types = {is_bool && !in.sees(":") ? Type{Type::Kind::Tensor, "i1", DType::Bool}
                                              : (in.expect(":"), in.type())};
}

void read_affine(OperationParser& in, Operation& op) {
  in.read_attribute(op, "map");
  in.expect("(");
  in.read_operands(op, ")");
  if (in.accept("[")) in.read_operands(op, "]");
  in.accept_dictionary(op);
  op.result_types = {{Type::Kind::Implied}};
}

void read_assert(OperationParser& in, Operation& op) {
  op.operands = {in.value_name()};
  in.expect(",");
  in.read_attribute(op, "msg");
  in.accept_dictionary(op);
}

}  // namespace

Forms arith_forms() {
  return {
      {"affine", read_affine},
      {"arith", read_elementwise},
      {"arith.cmpf", read_comparison},
      {"arith.cmpi", read_comparison},
      {"arith.constant", read_constant},
      {"cf.assert", read_assert},
      {"complex", read_elementwise},
      {"complex.constant", read_constant},
      {"math", read_elementwise},
      {"math.clampf",
       [](OperationParser& in, Operation& op) {
         op.operands = {in.value_name()};
         for (const char* token : {"to", "["}) in.expect(token);
         in.read_operands(op, "]");
         if (in.accept("fastmath")) in.skip_brackets();
         in.read_generic_end(op);
       }},
  };
}

}  // namespace ingot::mlir
