#include "ops/quantized/quantization.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {
namespace {

/// The zero point of `x`, so that a composite always has the same operands.
Value or_zero(Value zero_point, Value x) { return zero_point ? zero_point : operand_like(x, 0); }

/// A scale or zero point, as a view that broadcasts to `x`.
Value spread_over(Value x, Value parameter, const Quantization& q, std::string_view what) {
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  const int axis = normalize_axis(q.axis, x.rank());
  Shape shape{x.dim(axis)};
  if (q.block_size > 0) {
    shape = x.shape();
    shape[axis] = ceil_div(shape[axis], q.block_size);
  }
  const auto why = fmt::format("the {} of {} must have one element or the shape {}, but is {}",
                               what, x.type(), shape_text(shape), parameter.type());
  if (parameter.rank() != shape.size()) fail("{}", why);
  // A size that is chosen at run time may turn out to be 1.
  if (q.block_size == 0 && !parameter.dim(0).is_constant())
    parameter = broadcast_to(parameter, shape);
  for (int i = 0; i < parameter.rank(); ++i)
    x.graph().require_equal(parameter.dim(i), shape[i], why);
  return view(parameter, x.shape(), [&](Index i) {
    if (q.block_size == 0) return Index{i[axis]};
    i[axis] = i[axis] / q.block_size;
    return i;
  });
}

/// A composite that applies `formula` to each element with its scale and zero point.
Value with_parameters(auto meaning, Value x, const Quantization& q, Value zero_point,
                      const std::function<Expr(Expr, Expr, Expr)>& formula) {
  if (q.block_size < 0) fail("the block size {} is negative", q.block_size);
  return composite(std::move(meaning), {x, q.scale, zero_point}, [&](const Values& in) {
    return Values{map(
        {in[0], spread_over(in[0], in[1], q, "scale"), spread_over(in[0], in[2], q, "zero point")},
        [&](const Exprs& e) { return formula(e[0], e[1], e[2]); })};
  })[0];
}

/// Moves a scaled float by the zero point, and gives it the zero point's type.
Expr to_grid(Expr scaled, Expr zero_point, bool saturate) {
  const DType type = zero_point.dtype();
  const Expr offset = cast(zero_point, scaled.dtype());
  if (!is_float(type)) return cast(round(scaled) + offset, type);
  return cast(saturate ? clamp_to_range(scaled + offset, type) : scaled + offset, type);
}

}  // namespace

Value less_zero_point(Value x, Value zero_point) {
  if (!is_integer(x.dtype()) || zero_point.dtype() != x.dtype()) {
    fail("{} and its zero point {} must have one integer type", x.type(), zero_point.type());
  }
  return composite(
      composites::LessZeroPoint(), {x, broadcast_to(zero_point, x.shape())}, [](const Values& in) {
        return Values{map(
            in, [](const Exprs& e) { return cast(e[0], DType::I32) - cast(e[1], DType::I32); })};
      })[0];
}

Value quantize(Value x, const Quantization& quantization, DType type, DType precision,
               bool saturate) {
  if (!is_integer(type) && !is_narrow_float(type)) fail("can't quantise to {}", type);
  if (!is_float(precision)) fail("the precision must be a float type, not {}", precision);
  const Value zero_point = quantization.zero_point ? quantization.zero_point : x.literal({type, 0});
  if (zero_point.dtype() != type) {
    fail("the zero point {} must have the result's type, {}", zero_point.type(), type);
  }
  return with_parameters(composites::Quantize(precision), x, quantization, zero_point,
                         [&](Expr real, Expr scale, Expr zero) {
                           const Expr scaled = cast(real, precision) / cast(scale, precision);
                           return to_grid(
                               is_narrow_float(precision) ? cast(scaled, DType::F32) : scaled, zero,
                               saturate);
                         });
}

Value dequantize(Value x, const Quantization& quantization, DType type) {
  if (!is_float(type)) fail("can't dequantise to {}", type);
  return with_parameters(
      composites::Dequantize(quantization.axis, quantization.block_size), x, quantization,
      or_zero(quantization.zero_point, x), [&](Expr held, Expr scale, Expr zero) {
        return cast((cast(held, DType::F32) - cast(zero, DType::F32)) * cast(scale, DType::F32),
                    type);
      });
}

Value requantize(Value sums, Value multiplier, Value zero_point) {
  if (!is_integer(zero_point.dtype()))
    fail("the zero point {} must be an integer", zero_point.type());
  return composite(composites::Requantize(), {sums, multiplier, zero_point}, [](const Values& in) {
    return Values{
        map(in, [](const Exprs& e) { return to_grid(cast(e[0], DType::F32) * e[1], e[2], true); })};
  })[0];
}

Value unpack(Value bytes, int axis, int bits, const Sym& count) {
  if (bytes.dtype() != DType::U8) fail("packed data must be uint8, but is {}", bytes.type());
  axis = normalize_axis(axis, bytes.rank());
  const int per_byte = 8 / bits;
  bytes.graph().require_le(
      count, bytes.dim(axis) * per_byte,
      fmt::format("{} is too small for {} fields of {} bits", bytes.type(), count, bits));
  Shape shape = bytes.shape();
  shape[axis] = count;
  return composite(Composite(fmt::format("unpack(axis {}, {} bits)", axis, bits)), {bytes},
                   [&](const Values& in) {
                     const Value repeated = view(in[0], shape, [&](Index i) {
                       i[axis] = i[axis] / per_byte;
                       return i;
                     });
                     if (per_byte == 1) return Values{repeated};
                     const Value shifts = iota(in[0].graph(), shape, [&](const Index& i) {
                       return i[axis] % per_byte * bits;
                     });
                     return Values{map({repeated, shifts}, [&](const Exprs& e) {
                       return e[0] >> cast(e[1], DType::U8) & ((1 << bits) - 1);
                     })};
                   })[0];
}

bool is_affine(const Node& node) {
  return node.as<composites::Dequantize>() || node.as<composites::LessZeroPoint>();
}

Affine affine_parts(const Node& node) {
  const Values& in = node.operands;
  const auto* scaled = node.as<composites::Dequantize>();
  if (!scaled) return {in[0], in[1]};
  const Quantization q{.axis = scaled->axis, .block_size = scaled->block_size};
  const auto spread = [&](Value x) {
    return broadcast_to(spread_over(in[0], x, q, ""), in[0].shape());
  };
  return {in[0], spread(in[2]), spread(in[1])};
}

Value integer_matmul(Value a, Value a_zero_point, Value b, Value b_zero_point) {
  const Values operands{a, or_zero(a_zero_point, a), b, or_zero(b_zero_point, b)};
  return composite(composites::IntegerProduct("integer_matmul"), operands, [](const Values& in) {
    return Values{matmul(less_zero_point(in[0], in[1]), less_zero_point(in[2], in[3]))};
  })[0];
}

Value integer_convolution(Value image, Value image_zero_point, Value weights,
                          Value weights_zero_point, const Window& window, int64_t groups) {
  const Values operands{image, or_zero(image_zero_point, image), weights,
                        or_zero(weights_zero_point, weights)};
  return composite(composites::IntegerProduct("integer_convolution"), operands,
                   [&](const Values& in) {
                     return Values{convolution(less_zero_point(in[0], in[1]),
                                               less_zero_point(in[2], in[3]), window, groups)};
                   })[0];
}

}  // namespace ingot
