// What the operators on quantised tensors share.
#pragma once

#include "import/onnx/op.hpp"
#include "ops/quantized/block_quantization.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::onnx {

/// The scale at `position` and the zero point after it, for a whole tensor.
Quantization per_tensor(Op& op, int position);

/// Fits the range of `x`, and 0, to uint8.
Quantization fitted_quantization(Value x);

/// The float32 product of two quantised operands, which is summed in integers. A scale or zero
/// point has one element, or one for each row of `a` or each column of `b`.
Value quantized_matmul(Value a, const Quantization& of_a, Value b, const Quantization& of_b);

/// The same, where `a` holds floats and is first fitted to uint8.
Value dynamic_matmul(Value a, Value b, const Quantization& of_b);

/// The attribute `name`, which gives the bits of packed codes.
int packed_bits(Op& op, std::string_view name, int otherwise);

/// ONNX Runtime's format. The zero points may be null, floats or packed.
BlockFormat n_bits_format(int bits, int64_t block_size, Value scales, Value zero_points);

/// Whether the attribute `accuracy_level` lets a product round its input to int8.
bool may_round_input(Op& op);

}  // namespace ingot::onnx
