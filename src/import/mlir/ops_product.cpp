// Products and convolutions. Whatever precision they ask for, they get that of their result or
// more.
#include "base/complex.hpp"
#include "import/mlir/elements.hpp"
#include "import/mlir/operators.hpp"
#include "ops/composites.hpp"
#include "ops/quantized/quantization.hpp"

namespace ingot::mlir {
namespace {

/// Gives both operands the result's type, and applies `product` to their parts.
Item multiply(const Op& op, const std::function<Value(Value, Value)>& product) {
  const DType type = op.result_type().element;
  const DType wide = type == DType::Bool ? DType::I32 : part_type(type);
  const auto operand = [&](int position) {
    return each(op.input(position), [&](Value x) {
      const bool is_byte = wide == DType::I32 && is_integer(x.dtype()) && bit_width(x.dtype()) == 8;
      return is_byte ? less_zero_point(x, operand_like(x, 0))
             : is_float(wide) && size_of(wide) < 8
                 ? cast(x, size_of(x.dtype()) == 8 ? x.dtype() : DType::F32)
                 : cast(x, wide);
    });
  };
  return convert(bilinear(operand(0), operand(1), product), type);
}

/// The axes of both operands, from a pair of lists or from two fields.
std::array<Axes, 2> paired_axes(const Op& op, const char* pair,
                                const std::array<const char*, 2>& fields) {
  const Attribute* lists = op.find(pair);
  if (lists) check_count(fmt::format("lists in {}", pair), lists->items.size(), 2);
  const auto of = [&](int side) {
    return lists ? checked_axes(op.integers(lists->items[side]), op.input(side).rank())
                 : op.axes(fields[side], op.input(side).rank());
  };
  check_count(fields[1], of(1).size(), of(0).size());
  return {of(0), of(1)};
}

Item dot_general_op(Op& op) {
  const auto batch =
      paired_axes(op, "batching_dims", {"lhs_batching_dimensions", "rhs_batching_dimensions"});
  const auto summed = paired_axes(op, "contracting_dims",
                                  {"lhs_contracting_dimensions", "rhs_contracting_dimensions"});
  const auto free = [&](int side) {
    return other_axes(joined(batch[side], summed[side]), op.input(side).rank());
  };
  return multiply(op, [&](Value a, Value b) {
    return contract(transpose(a, joined(batch[0], free(0), summed[0])),
                    transpose(b, joined(batch[1], summed[1], free(1))), batch[0].size(),
                    summed[0].size());
  });
}

/// For each of the two letters and then each spatial axis, its place in a list such as [b, 0, 1,
/// f].
Axes places_in(const Attribute& list, std::string_view letters, int rank) {
  check_count("axes in the dimension numbers", list.items.size(), rank);
  return transformed(sequence(0, rank), [&](int role) -> int {
    const std::string name = role < 2 ? std::string(1, letters[role]) : std::to_string(role - 2);
    const auto found = std::ranges::find(list.items, name, &Attribute::text);
    if (found == list.items.end()) fail("its dimension numbers lack {}", quote(name));
    return found - list.items.begin();
  });
}

/// The same for the left operand, the right one and the result, also from the raw form's fields.
std::array<Axes, 3> convolution_places(const Op& op, int rank) {
  const Attribute& numbers = op.attribute({"dimension_numbers", "dim_numbers"});
  if (rank < 2 || op.input(1).rank() != rank ||
      (numbers.kind == Attribute::Kind::List && numbers.items.size() != 3))
    fail("its operands and dimension numbers must be as in [b, 0, f]x[0, i, o]->[b, 0, f]");
  if (numbers.kind == Attribute::Kind::List) {
    return {places_in(numbers.items[0], "bf", rank), places_in(numbers.items[1], "oi", rank),
            places_in(numbers.items[2], "bf", rank)};
  }
  const auto fields = [&](const char* first, const char* second, const char* spatial) {
    return checked_axes(joined(std::vector{op.integer(first, 0), op.integer(second, 0)},
                               op.integers(spatial, rank - 2, 0)),
                        rank);
  };
  return {
      fields("input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"),
      fields("kernel_output_feature_dimension", "kernel_input_feature_dimension",
             "kernel_spatial_dimensions"),
      fields("output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions")};
}

/// Each group of the batch becomes a group of the channels.
Value with_batch_in_channels(Value x, int64_t groups) {
  const Shape spatial = part(x.shape(), 2);
  const Value split = reshape(x, joined(Shape{groups, x.dim(0) / groups, x.dim(1)}, spatial));
  return reshape(move_axis(split, 0, 1),
                 joined(Shape{x.dim(0) / groups, groups * x.dim(1)}, spatial));
}

Item convolution_op(Op& op) {
  const int rank = op.input(0).rank();
  const std::array<Axes, 3> places = convolution_places(op, rank);
  const int spatial = rank - 2;
  const auto strides = op.positive({"window_strides", "stride"}, spatial);
  const auto spreads = op.positive({"lhs_dilation", "lhs_dilate"}, spatial);
  const auto dilations = op.positive({"rhs_dilation", "rhs_dilate"}, spatial);
  const auto reversals = op.integers({"window_reversal", "reverse"}, spatial, 0);
  const Shape padding = op.count() > 2 ? op.integers_of(2, 2 * spatial)
                                       : to_shape(op.integers({"padding", "pad"}, 2 * spatial, 0));
  const int64_t batch_groups = op.positive("batch_group_count", 1)[0];
  const int64_t groups =
      (Sym(op.positive("feature_group_count", 1)[0]) * batch_groups).constant_term();
  const Axes& result_places = places[2];

  return multiply(op, [&](Value x, Value weights) {
    x = with_batch_in_channels(transpose(x, places[0]), batch_groups);
    weights = transpose(weights, places[1]);
    Window window;
    Shape low(rank);
    Shape high(rank);
    Shape interior(rank);
    for (int i = 0; i < spatial; ++i) {
      const Sym size = weights.dim(2 + i);
      if (reversals[i]) weights = slice(weights, 2 + i, size - 1, size, -1);
      // A composite takes only margins that add.
      window.push_back(
          {size, strides[i], dilations[i], max(padding[2 * i], 0), max(padding[2 * i + 1], 0)});
      low[2 + i] = min(padding[2 * i], 0);
      high[2 + i] = min(padding[2 * i + 1], 0);
      interior[2 + i] = spreads[i] - 1;
    }
    if (contains(op.result_type().shape, 0) || product(weights.shape()) == 0)
      return full(op.graph(), op.result_shape(), {x.dtype(), 0});
    const Value y = convolution(padded(x, operand_like(x, 0), low, high, interior).real, weights,
                                window, groups);
    return transpose(y, transformed(sequence(0, rank), [&](int place) -> int {
                       return std::ranges::find(result_places, place) - result_places.begin();
                     }));
  });
}

}  // namespace

Family product_operators() {
  return {
      {"stablehlo.convolution", convolution_op},
      {"stablehlo.dot", [](Op& op) { return multiply(op, matmul); }},
      {"stablehlo.dot_general", dot_general_op},
      {"stablehlo.dynamic_conv", convolution_op},
  };
}

}  // namespace ingot::mlir
