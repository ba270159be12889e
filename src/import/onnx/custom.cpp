#include "import/onnx/custom.hpp"

#include "base/vectors.hpp"

namespace ingot::onnx {
namespace {

template <typename Numbers>
Tensor list_of(DType dtype, const Numbers& numbers) {
  const Tensor tensor(dtype, {std::ssize(numbers)});
  for (int64_t i = 0; const auto number : numbers) set_element(tensor, i++, {dtype, number});
  return tensor;
}

std::optional<Tensor> read_attribute(Op& op, const CustomOperator::Attribute& attribute) {
  const auto& [name, dtype, is_list, default_value] = attribute;
  if (!op.has(name)) return std::nullopt;
  if (attribute.is_text()) return list_of(dtype, op.text(name));
  if (is_list)
    return is_float(dtype) ? list_of(dtype, op.reals(name)) : list_of(dtype, op.integers(name));
  if (is_float(dtype)) return list_of(dtype, std::array{op.real(name)}).reshaped({});
  const int64_t number = op.integer(name);
  if (Scalar(dtype, number).to_int() != number)
    fail("the attribute {} is {}, which doesn't fit {}", quote(name), number, dtype);
  return list_of(dtype, std::array{number}).reshaped({});
}

}  // namespace

std::shared_ptr<const CustomOperator> find_custom(const CustomOperators& operators,
                                                  const NodeProto& node) {
  const auto found =
      std::ranges::find_if(operators, [&](const auto& x) { return x->name == node.op_type; });
  return found == operators.end() ? nullptr : *found;
}

Values custom_op(Op& op, const std::shared_ptr<const CustomOperator>& custom) {
  if (op.output_count() > custom->outputs.size())
    fail("the node has {} outputs, and the operator {}", op.output_count(), custom->outputs.size());
  const Values inputs = op.node().inputs.empty() ? Values{} : op.inputs();
  return apply_custom(op.graph(), custom, inputs,
                      custom->attribute_values(std::bind_front(read_attribute, std::ref(op))));
}

}  // namespace ingot::onnx
