// The table of operators, and what the files of all its families use.
#pragma once

#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "import/tflite/op.hpp"
#include "import/tflite/scope.hpp"
#include "ops/composites.hpp"

namespace ingot::tflite {

/// What an operator does with quantised tensors.
enum class Quantized : uint8_t {
  Refused,
  /// It only moves or picks elements, so they must all be on one grid.
  Moved,
  /// Its function sees to their scales, or needs none.
  Computed,
};

struct Operator {
  std::string_view name;
  std::variant<Value (*)(Op&), Values (*)(Op&), Contents (*)(Op&)> build;
  Quantized quantized = Quantized::Refused;
  /// What it keeps from call to call, given its first input. That starts as zeros.
  std::vector<TensorType> (*state)(const Options&, const TensorEntry& input) = nullptr;
};

using Family = std::vector<Operator>;
Family activation_operators();
Family control_operators();
Family detection_operators();
Family elementwise_operators();
Family gather_operators();
Family hash_operators();
Family product_operators();
Family random_operators();
Family recurrent_operators();
Family reduce_operators();
Family resize_operators();
Family segment_operators();
Family shape_operators();
Family signal_filter_bank_operators();
Family signal_spectrum_operators();
Family signal_stream_operators();
Family slice_operators();
Family softmax_operators();
Family spectral_operators();
Family stablehlo_operators();
Family window_operators();

const std::map<std::string_view, Operator>& all_operators();

/// Names all of a model's operators that Ingot lacks, in one error.
void check_operators(const Model& model);

Contents build(Op& op);

}  // namespace ingot::tflite
