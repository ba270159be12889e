// Loads and stores of globals, IREE's hints, and its wrappers around a function's ports.
#include "import/mlir/operators.hpp"

#include "import/mlir/iree/globals.hpp"
#include "import/mlir/iree/variables.hpp"

namespace ingot::mlir::iree {
namespace {

/// They tell of devices, names and ranges.
void ignore_attributes(const Op& op) {
  for (const Attribute& x : op.syntax().attributes) x.is_read = true;
}

Item load_op(Op& op) {
  ignore_attributes(op);
  return op.count() > 0 ? op.uniform(1)[0]
                        : declared_value(op.scope(), global_named_by(op.syntax()));
}

Item store_op(Op& op) {
  const std::string_view name = global_named_by(op.syntax());
  if (!op.scope().context().module.globals.contains(name))
    fail("the global {} is not defined", quote(name));
  return op.uniform(1)[0];
}

Items hint_op(Op& op) {
  ignore_attributes(op);
  return op.operands();
}

Item handle_op(Op& op) {
  ignore_attributes(op);
  return {};
}

Items signal_op(Op& op) {
  ignore_attributes(op);
  return {};
}

Item await_op(Op& op) {
  ignore_attributes(op);
  return constant(op.graph(), Scalar(DType::I32, 0));
}

Items status_check_op(Op& op) {
  const Attribute* message = op.find("message");
  if (op.scalar(0).dtype() != DType::I32) fail("its status must be an i32");
  require_true(equal(op.real(0), 0), message ? printable(message->text) : "a status is not OK");
  return {};
}

/// A port's type may differ from its tensor's in sign.
Item reinterpreted(const Op& op, DType type) {
  ignore_attributes(op);
  const Item& x = op.input(0);
  if (x.dtype() == type) return x;
  if (!is_integer(x.dtype()) || !is_integer(type) || bit_width(x.dtype()) != bit_width(type))
    fail("{} can't be passed as {}", x, type);
  return cast(x.real, type);
}

Item import_op(Op& op) { return reinterpreted(op, op.result_type().element); }

Item export_op(Op& op) {
  const std::optional<Type>& encoding = op.attribute("source_encoding").type;
  if (!encoding) fail("source_encoding must be a tensor's type");
  return reinterpreted(op, encoding->element);
}

Item alias_op(Op& op) {
  ignore_attributes(op);
  // The generic form has sizes among the operands, which are scalars.
  const std::vector<Type>& types = op.syntax().operand_types;
  for (int i = 1; i < op.count(); ++i) {
    if (op.operands()[i].real && (i >= types.size() || types[i].kind == Type::Kind::Implied))
      fail("it changes an input in place, which is not supported; return the new value instead");
  }
  return op.input(0);
}

Items barrier_op(Op& op) { return part(op.operands(), 0, std::max(op.count() - 1, 0)); }

Item buffer_size_op(Op& op) {
  return dim_value(op.graph(), op.input(0).shape()[op.axis("index", op.input(0).rank())]);
}

}  // namespace

Family operators() {
  return {
      {"hal.buffer_view.dim", buffer_size_op},
      {"hal.devices.get", handle_op},
      {"hal.fence.await", await_op},
      {"hal.fence.create", handle_op},
      {"hal.fence.join", handle_op},
      {"hal.fence.signal", signal_op},
      {"hal.tensor.alias", alias_op},
      {"hal.tensor.barrier", barrier_op},
      {"hal.tensor.export", export_op},
      {"hal.tensor.import", import_op},
      {"ml_program.global_load", load_op},
      {"ml_program.global_load_const", load_op},
      {"ml_program.global_store", store_op},
      {"tosa.variable_read", load_op},
      {"tosa.variable_write", store_op},
      {"util.assume.int", hint_op},
      {"util.global.load", load_op},
      {"util.global.store", store_op},
      {"util.null", handle_op},
      {"util.status.check_ok", status_check_op},
  };
}

}  // namespace ingot::mlir::iree
