// The interpreter's meaning of the primitives that compute or move elements.
#pragma once

#include <algorithm>
#include <array>

#include "graph/eval/interpreter.hpp"

namespace ingot {

int64_t size_at(const Sym& size, const DimValues& dims);
Tensor allocate(const TensorType& type, const DimValues& dims);

/// Fills the slots after the parameters. `adjust` gets the position, the operands and the result of
/// each operation, and returns the result to keep.
void run_function(const ScalarFunction& function, std::vector<Scalar>& slots, const auto& adjust) {
  slots.resize(function.parameters.size());
  for (size_t position = 0; const auto& step : function.steps) {
    std::array<Scalar, 3> values;
    std::ranges::transform(step.operands, values.begin(), [&](int slot) { return slots[slot]; });
    const std::span<const Scalar> operands(values.data(), step.operands.size());
    slots.push_back(operands.empty()
                        ? step.literal
                        : adjust(position, operands, apply(step.op, step.dtype(), operands)));
    ++position;
  }
}

/// Whether a combiner does nothing but add two floats.
bool adds_floats(const ScalarFunction& combiner);
/// Whether a sort's comparison puts one int32 or int64 in ascending order.
bool orders_integers(const ScalarFunction& before);

/// The results of a node that has no body and binds no dimension. An input's operand is its tensor.
Tensors compute_elements(const Node& node, std::span<const Tensor> operands, const DimValues& dims);

}  // namespace ingot
