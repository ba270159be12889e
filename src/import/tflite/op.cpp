#include "import/tflite/op.hpp"

#include <cmath>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "graph/not_static.hpp"
#include "graph/static_values.hpp"
#include "import/tflite/scope.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::tflite {
namespace {

void check_parameters(const TensorEntry& tensor) {
  const DType type = tensor.dtype();
  if (tensor.scales.empty() || !is_integer(type))
    fail("the tensor {} must be quantised, as the others are, but is plain {}", quote(tensor.name),
         type);
  for (const float scale : tensor.scales) {
    // A channel whose weights are all 0 may have a scale of 0.
    if (!std::isfinite(scale) || scale < 0 || (scale == 0 && tensor.scales.size() == 1))
      fail("the tensor {} has the scale {}, which must be positive", quote(tensor.name), scale);
  }
  for (const int64_t zero_point : tensor.zero_points) {
    if (Scalar(type, zero_point).to_int() != zero_point)
      fail("the tensor {} has the zero point {}, which {} can't hold", quote(tensor.name),
           zero_point, type);
  }
  if (tensor.zero_points.size() > 1 && tensor.zero_points.size() != tensor.scales.size())
    fail("the tensor {} has {} scales and {} zero points", quote(tensor.name), tensor.scales.size(),
         tensor.zero_points.size());
}

DType bits_like(DType type) {
  if (bit_width(type) < 8) fail("it is not supported on {}", type);
  return parse_dtype(fmt::format("uint{}", bit_width(type))).value();
}

}  // namespace

Grid grid_of(const TensorEntry& tensor) {
  check_parameters(tensor);
  if (tensor.scales.size() > 1)
    fail("the tensor {} has a scale for each channel, which is not supported here",
         quote(tensor.name));
  if (!contains(std::array{DType::I8, DType::U8, DType::I16, DType::I32}, tensor.dtype()))
    fail("the tensor {} is quantised as {}, which is not supported here", quote(tensor.name),
         tensor.dtype());
  return {tensor.dtype(), tensor.scales[0],
          static_cast<int32_t>(tensor.zero_points.empty() ? 0 : tensor.zero_points[0])};
}

Value complex_of(Value real, Value imaginary) {
  return concat({unsqueeze(real, {-1}), unsqueeze(imaginary, {-1})}, -1);
}

Value reinterpret(Value x, DType type) {
  const DType to = bits_like(type);
  const DType from = bits_like(x.dtype());
  const Value bits = bitcast(x, from);
  if (from == to) return bitcast(bits, type);
  const int piece = std::min(bit_width(from), bit_width(to));
  const int pieces = std::max(bit_width(from), bit_width(to)) / piece;
  const Value shifts = iota(x.graph(), {pieces}, 0) * piece;
  if (piece == bit_width(to))
    return bitcast(cast(unsqueeze(bits, {-1}) >> cast(shifts, from), to), type);
  x.graph().require_equal(bits.dim(-1), pieces, "the last axis must hold one element's pieces");
  return bitcast(reduce(cast(bits, to) << cast(shifts, to), ScalarOp::Or, {-1}), type);
}

Graph& Op::graph() const { return scope_.graph(); }

const TensorEntry& Op::declared_input(int position) const {
  if (!has_input(position)) fail("input {} is missing", position);
  return scope_.subgraph().tensors[entry_.inputs[position]];
}

const TensorEntry& Op::declared_output(int position) const {
  if (position >= output_count()) fail("output {} is missing", position);
  return scope_.subgraph().tensors[entry_.outputs[position]];
}

Value Op::input(int position) const {
  const TensorEntry& tensor = declared_input(position);
  if (!tensor.is_complex()) return scope_.value(entry_.inputs[position]);
  if (!complex_part_)
    fail("it is not supported on complex tensors, such as {}", quote(tensor.name));
  return complex_input(position)[*complex_part_];
}

Value Op::input(int position, int rank) const {
  const Value x = input(position);
  if (x.rank() != rank) fail("input {} must have {} axes, but is {}", position, rank, x.type());
  return x;
}

Value Op::input(int position, DType type, std::optional<int> rank) const {
  const Value x = rank ? input(position, *rank) : input(position);
  if (x.dtype() != type) fail("input {} must hold {}, but is {}", position, type, x.type());
  return x;
}

Values Op::inputs() const {
  return transformed(sequence(0, input_count()), [&](int i) { return input(i); });
}

Value Op::float_input(int position, std::optional<int> rank) const {
  const Value x = rank ? input(position, *rank) : input(position);
  if (!is_float(x.dtype())) fail("input {} must hold floats, but is {}", position, x.type());
  return x;
}

Value Op::index_input(int position) const {
  const Value x = input(position);
  if (!is_integer(x.dtype())) fail("input {} must hold integers, but is {}", position, x.type());
  return cast(x, DType::I64);
}

Value Op::scalar_input(int position) const {
  const Value x = input(position);
  graph().require_equal(product(x.shape()), 1,
                        fmt::format("input {} must have one element", position));
  return reshape(x, {});
}

std::array<Value, 2> Op::complex_input(int position) const {
  if (!declared_input(position).is_complex()) fail("input {} must be complex", position);
  const Value both = scope_.value(entry_.inputs[position]);
  return {squeeze(slice(both, -1, 0, 1), {-1}), squeeze(slice(both, -1, 1, 1), {-1})};
}

Value Op::dequantized_input(int position) const { return dequantized(input(position), position); }

Value Op::real_input(int position) const {
  const Value x = input(position);
  // Early converters declared such weights as uint8, but stored int8, and TFLite reads them so.
  const bool holds_int8 =
      x.dtype() == DType::U8 && is_quantized(position) &&
      std::ranges::all_of(declared_input(position).zero_points, std::logical_not());
  return dequantized(holds_int8 ? bitcast(x, DType::I8) : x, position);
}

Value Op::dequantized(Value x, int position) const {
  if (const auto& blocks = declared_input(position).blocks) return dequantized_blocks(x, *blocks);
  if (!is_quantized(position)) return widen(x);
  const int axis = declared_input(position).axis;
  const std::vector<float> each = scales(position, axis);
  const Tensor scale(DType::F32, {std::ssize(each)});
  std::ranges::copy(each, scale.elements<float>().begin());
  const Value zero = folded(cast(zero_point(position, axis), x.dtype()));
  return folded(
      dequantize(x, {constant(graph(), scale), reshape(zero, {product(zero.shape())}), axis}));
}

Value Op::dequantized_blocks(Value x, const Blocks& blocks) const {
  if (!is_integer(x.dtype()) || blocks.size < 1 || x.dim(-1) % blocks.size != 0)
    fail("weights of {} can't be quantised in blocks of {}", x.type(), blocks.size);
  Shape shape = x.shape();
  shape.back() = shape.back() / blocks.size;
  const auto parameter = [&](int tensor, DType type) {
    return tensor < 0 ? Value() : folded(reshape(cast(scope_.value(tensor), type), shape));
  };
  return dequantize(x, {parameter(blocks.scales, DType::F32),
                        parameter(blocks.zero_points, x.dtype()), x.rank() - 1, blocks.size});
}

Shape Op::run_time_sizes(int position) const {
  const Value x = index_input(position);
  const std::optional<int64_t> count = product(x.shape()).constant();
  if (!count) fail("the count of sizes in input {} must be fixed", position);
  check_rank(*count);
  return transformed(sequence(0, *count), [&](int i) {
    return bind_dim(slice(reshape(x, {*count}), 0, i, 1), "a size");
  });
}

Shape Op::sizes(int position) const {
  const Value x = input(position);
  if (!is_integer(x.dtype())) fail("input {} must hold integers, but is {}", position, x.type());
  if (const auto known = graph().statics().integers(x)) return *known;
  std::set<std::string> names;
  for (const int input : sources_of(graph(), {x}).inputs)
    names.insert(graph().inputs()[input].name);
  // The state and a subgraph's inputs have no names.
  if (names.contains("")) fail("input {} must be known when the model is compiled", position);
  fail_not_static(fmt::format("input {}", position), names);
}

std::vector<int64_t> Op::integers(int position) const {
  return transformed(sizes(position), [&](const Sym& x) {
    if (!x.is_constant()) fail_not_static(fmt::format("input {}", position), {});
    return std::clamp<int64_t>(x.constant_term(), INT32_MIN, INT32_MAX);
  });
}

int64_t Op::integer(int position) const {
  const std::vector<int64_t> all = integers(position);
  if (all.size() != 1) fail("input {} must have one element, but has {}", position, all.size());
  return all[0];
}

Grid Op::grid(int position) const { return grid_of(declared_input(position)); }
Grid Op::output_grid() const { return grid_of(declared_output()); }

std::vector<float> Op::scales(int position, int axis) const {
  const TensorEntry& tensor = declared_input(position);
  check_parameters(tensor);
  if (tensor.scales.size() > 1 &&
      (tensor.axis != axis || input(position).dim(axis) != std::ssize(tensor.scales))) {
    fail(
        "the tensor {} has {} scales along axis {}, and must have one, or one for each position "
        "along axis {}",
        quote(tensor.name), tensor.scales.size(), tensor.axis, axis);
  }
  return tensor.scales;
}

Value Op::zero_point(int position, int axis) const {
  const Value x = input(position);
  const std::vector<int64_t>& each = declared_input(position).zero_points;
  if (each.empty() || std::ranges::count(each, each[0]) == each.size())
    return operand_like(x, each.empty() ? 0 : each[0]);
  std::vector<int64_t> shape(x.rank() - normalize_axis(axis, x.rank()), 1);
  shape[0] = each.size();
  const Tensor tensor(x.dtype(), shape);
  for (size_t i = 0; i < each.size(); ++i) set_element(tensor, i, {x.dtype(), each[i]});
  return constant(graph(), tensor);
}

Value& Op::state(int position) const {
  return scope_.variables[scope_.context().variables.of_operator(entry_) + position];
}

int Op::positive(int field, int otherwise) const {
  const auto value = option<int32_t>(field, otherwise);
  if (value < 1)
    fail("a stride, a size or a count among its options is {}, and must be positive", value);
  return value;
}

}  // namespace ingot::tflite
