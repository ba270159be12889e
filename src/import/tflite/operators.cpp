#include "import/tflite/operators.hpp"

#include <set>
#include "base/text.hpp"

namespace ingot::tflite {
namespace {

/// Converters compute one scale in several ways, which differ in the last place.
constexpr float kSameScale = 1e-6F;

void check_quantization(const Op& op, Quantized treatment) {
  const bool takes_blocks =
      contains(std::array{"EMBEDDING_LOOKUP", "FULLY_CONNECTED"}, op.entry().name);
  for (int i = 0; i < op.input_count(); ++i) {
    if (op.has_input(i) && op.declared_input(i).blocks && !(takes_blocks && i == 1))
      fail("the tensor {} is quantised in blocks, which is not supported here",
           quote(op.declared_input(i).name));
  }
  if (treatment == Quantized::Computed) return;
  const TensorEntry* first = nullptr;
  for (const int index : joined(op.entry().inputs, op.entry().outputs)) {
    const TensorEntry* tensor = index < 0 ? nullptr : &op.scope().subgraph().tensors[index];
    if (!tensor || !tensor->is_quantized()) continue;
    if (treatment == Quantized::Refused)
      fail("it is not supported on quantised tensors, such as {}", quote(tensor->name));
    if (!first) first = tensor;
    const Grid a = grid_of(*first);
    const Grid b = grid_of(*tensor);
    if (a.zero_point == b.zero_point && std::abs(a.scale - b.scale) <= kSameScale * a.scale)
      continue;
    fail("it can't rescale, but {} has the scale {} and the zero point {}, and {} has {} and {}",
         quote(first->name), a.scale, a.zero_point, quote(tensor->name), b.scale, b.zero_point);
  }
}

/// Such an operator is applied to the real parts of complex tensors, and then to the others.
bool keeps_parts_apart(std::string_view name) {
  return contains(std::array{"BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "GATHER", "PACK",
                             "RANK", "RESHAPE", "SHAPE", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE",
                             "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK"},
                  name);
}

Contents results_of(const Operator& found, Op op) {
  return std::visit(Overloaded{[&](Value (*function)(Op&)) { return Contents{function(op)}; },
                               [&](auto* function) {
                                 const auto results = function(op);
                                 return Contents(results.begin(), results.end());
                               }},
                    found.build);
}

}  // namespace

const std::map<std::string_view, Operator>& all_operators() {
  static const auto table = [] {
    std::map<std::string_view, Operator> by_name;
    for (const Operator& op :
         joined(activation_operators(), control_operators(), detection_operators(),
                elementwise_operators(), gather_operators(), hash_operators(), product_operators(),
                random_operators(), recurrent_operators(), reduce_operators(), resize_operators(),
                segment_operators(), shape_operators(), signal_filter_bank_operators(),
                signal_spectrum_operators(), signal_stream_operators(), slice_operators(),
                softmax_operators(), spectral_operators(), stablehlo_operators(),
                window_operators())) {
      by_name.emplace(op.name, op);
    }
    return by_name;
  }();
  return table;
}

void check_operators(const Model& model) {
  std::set<std::string_view> missing;
  for (const Subgraph& subgraph : model.subgraphs) {
    for (const OperatorEntry& op : subgraph.operators) {
      if (!all_operators().contains(op.name)) missing.insert(op.name);
    }
  }
  if (!missing.empty())
    fail("the model uses operators that are not supported: {}; docs/tflite.md lists those that are",
         fmt::join(missing, ", "));
}

Contents build(Op& op) {
  const Operator& found = all_operators().at(op.entry().name);
  if (const std::string_view why = op.entry().options.unsupported; !why.empty())
    fail("its options {}, which is not supported", why);
  check_quantization(op, found.quantized);
  if (!keeps_parts_apart(found.name)) return results_of(found, op);

  Contents results = results_of(found, {op.scope(), op.entry(), 0});
  if (!op.declared_output().is_complex()) return results;
  for (size_t i = 0; const Content& imaginary : results_of(found, {op.scope(), op.entry(), 1})) {
    Content& real = results[i++];
    real = complex_of(std::get<Value>(real), std::get<Value>(imaginary));
  }
  return results;
}

}  // namespace ingot::tflite
