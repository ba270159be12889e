#include "import/mlir/quantized.hpp"

#include "import/mlir/operators.hpp"
#include "import/mlir/quantized_type.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::mlir {
namespace {

constexpr std::string_view kDialect = "stablehlo.";

// clang-format off
/// These only move the stored integers, or hand them on.
constexpr auto kMoves = std::to_array<std::string_view>({
    "all_gather", "all_to_all", "bitcast_convert", "broadcast", "broadcast_in_dim", "case",
    "collective_broadcast", "collective_permute",
    "composite", "constant", "custom_call", "dynamic_broadcast_in_dim", "dynamic_gather",
    "dynamic_reshape", "dynamic_slice", "gather", "get_dimension_size", "get_tuple_element", "if",
    "map", "optimization_barrier", "real_dynamic_slice", "reshape", "reverse", "slice", "sort",
    "torch_index_select", "transpose", "tuple", "while",
});
/// These do too, or leave the arithmetic to a region, once the operands have the results' types.
constexpr auto kJoins = std::to_array<std::string_view>({
    "all_reduce", "collective_reduce", "concatenate", "dynamic_pad", "dynamic_update_slice", "pad",
    "reduce", "reduce_scatter", "reduce_window", "scatter", "select_and_scatter",
});
// clang-format on

template <typename T>
Value vector_of(Graph& graph, const std::vector<T>& numbers, DType type) {
  const Tensor tensor(type, {std::ssize(numbers)});
  for (size_t i = 0; i < numbers.size(); ++i) set_element(tensor, i, Scalar(type, numbers[i]));
  return constant(graph, tensor);
}

/// The scales and the zero points for `x`: as the composites take them, and as they broadcast.
struct Parameters {
  Parameters(Value x, const QuantizedType& q, DType storage)
      : listed{vector_of(x.graph(), q.scales, q.expressed),
               vector_of(x.graph(), q.zero_points, storage), q.axis.value_or(0)} {
    if (q.axis) {
      const int axis = checked_axes({*q.axis}, x.rank())[0];
      x.graph().require_equal(
          x.dim(axis), listed.scale.dim(0),
          fmt::format("a type has {} scales for an axis of size {}", q.scales.size(), x.dim(axis)));
      scale = with_trailing_axes(listed.scale, x.rank() - axis);
      zero_point = with_trailing_axes(listed.zero_point, x.rank() - axis);
    } else {
      scale = x.literal({q.expressed, q.scales[0]});
      zero_point = x.literal({storage, q.zero_points[0]});
    }
  }

  Quantization listed;
  Value scale;
  Value zero_point;
};

/// The composites compute in float32, and can't stand in a region of scalars.
bool suits_composites(Value x, const QuantizedType& q) {
  return x.rank() > 0 && q.expressed != DType::F64;
}

Item dequantized(const Item& x) {
  if (!x.quantized) return x;
  const QuantizedType& q = *x.quantized;
  const Parameters parameters(x.real, q, x.dtype());
  if (suits_composites(x.real, q)) return dequantize(x.real, parameters.listed, q.expressed);
  const Value steps = cast(x.real, DType::I64) - cast(parameters.zero_point, DType::I64);
  return cast(steps, q.expressed) * parameters.scale;
}

Item quantized(const Item& given, const Type& type) {
  if (!type.quantized) return given;
  const QuantizedType& q = *type.quantized;
  if (!given.real || given.dtype() != q.expressed)
    fail("{} can't be quantised to {}", given, printable(type.text));
  const Value x = given.real;
  const Parameters parameters(x, q, type.element);
  // StableHLO adds the zero point before it rounds, which sends ties elsewhere if that is odd.
  const bool are_even = std::ranges::all_of(q.zero_points, [](int64_t z) { return z % 2 == 0; });
  Value stored = suits_composites(x, q) && q.expressed == DType::F32 && are_even
                     ? quantize(x, parameters.listed, type.element)
                     : cast(round(x / parameters.scale + cast(parameters.zero_point, q.expressed)),
                            type.element);
  if (q.lowest > Scalar::lowest(type.element).to_int()) stored = maximum(stored, q.lowest);
  if (q.highest < Scalar::highest(type.element).to_int()) stored = minimum(stored, q.highest);
  return stored;
}

/// The quantised operands take the types of the quantised results, in turns.
Items in_types_of_results(const Op& op) {
  std::vector<Type> types = op.syntax().result_types;
  std::erase_if(types, [](const Type& x) { return !x.quantized; });
  size_t next = 0;
  return transformed(op.operands(), [&](const Item& x) {
    if (!x.quantized || types.empty()) return dequantized(x);
    const Type& type = types[next++ % types.size()];
    const bool is_same = x.dtype() == type.element && *x.quantized == *type.quantized;
    return is_same ? x : quantized(dequantized(x), type);
  });
}

}  // namespace

bool is_quantized(const Op& op) {
  const auto has_scales = [](const auto& x) { return x.quantized != nullptr; };
  return op.syntax().name.starts_with(kDialect) &&
         (std::ranges::any_of(op.operands(), has_scales) ||
          std::ranges::any_of(op.syntax().result_types, has_scales));
}

Items build_quantized(Op& op, const std::function<Items(Op&)>& import) {
  const std::string_view name = op.syntax().name.substr(kDialect.size());
  if (contains(kMoves, name)) return import(op);
  if (contains(kJoins, name)) {
    Op alike(op.scope(), op.syntax(), in_types_of_results(op));
    return import(alike);
  }
  const std::vector<Type>& declared = op.syntax().result_types;
  const std::vector<Type> expressed = transformed(declared, [](Type type) {
    if (type.quantized) type.element = std::exchange(type.quantized, nullptr)->expressed;
    return type;
  });
  Op in_floats(op.scope(), op.syntax(), transformed(op.operands(), dequantized), &expressed);
  Items results = import(in_floats);
  for (size_t i = 0; i < std::min(results.size(), declared.size()); ++i)
    results[i] = quantized(results[i], declared[i]);
  return results;
}

Family quantization_operators() {
  // build_quantized does their work, as it does around any other operation.
  return {{"stablehlo.uniform_dequantize", [](Op& op) { return op.uniform(1); }},
          {"stablehlo.uniform_quantize", [](Op& op) { return op.uniform(1); }}};
}

}  // namespace ingot::mlir
