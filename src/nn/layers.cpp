#include "ingot/nn/layers.hpp"

#include <cmath>

#include "nn/tracing.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/rotary.hpp"
#include "ops/composites.hpp"
#include "ops/quantized/block_quantization.hpp"

namespace ingot::nn {
namespace {

/// A vector that scales or shifts `x` along one axis.
Value along_axis(const Array& vector, Value x, int axis) {
  if (!is_float(x.dtype()) && common_type(x.dtype(), vector.dtype()) != x.dtype())
    fail("{} can't hold every {}; cast one", x.dtype(), vector.dtype());
  const Value own = ingot::cast(value_of(vector), x.dtype());
  if (own.shape() != Sizes{x.dim(axis)})
    fail("{} must be a vector of {}", vector.shape(), x.dim(axis));
  return unsqueeze(own, sequence(1, x.rank() - normalize_axis(axis, x.rank())));
}

Array scaled_and_shifted(Value x, const Array& scale, const Array& shift, const Array& like,
                         int axis = -1) {
  if (scale) x = x * along_axis(scale, x, axis);
  if (shift) x = x + along_axis(shift, x, axis);
  return wrap(x, like.shape().tags());
}

/// The tensors of attention as [batch, heads, sequence, size], where any other axes are the batch.
struct Heads {
  explicit Heads(const Shape& queries) {
    for (const std::string& tag : queries.tags()) {
      if (tag.empty()) fail("each axis must have a tag");
      if (tag != "h" && tag != "s" && tag != "hd") batch.emplace_back(tag, queries[tag]);
    }
  }

  Dims with(const Dims& own) const { return joined(batch, own); }

  Value flattened(const Array& x, const Dims& own) const {
    return ingot::reshape(spread_over(x, with(own)),
                          joined(Sizes{product(sizes_of(batch))}, sizes_of(own)));
  }
  Value of(const Array& x) const {
    return flattened(x, {{"h", x["h"]}, {"s", x["s"]}, {"hd", x["hd"]}});
  }

  Dims batch;
};

/// The heads that share keys become further queries of one head, so the keys are read only once.
Value with_heads_as_rows(Value x, const Sym& run) {
  return view(x, {x.dim(0), x.dim(1) / run, x.dim(2) * run, x.dim(3)}, [&](const Index& i) {
    return Index{i[0], i[1] * run + i[2] % run, i[2] / run, i[3]};
  });
}

}  // namespace

Array linear(const Operand& x, const Array& weight, const Array& bias) {
  return operation("linear", {x, weight}, [&] {
    if (weight.shape().rank() != 2) fail("the weight must be a matrix");
    const DType type = common_type(x.array.dtype(), weight.dtype());
    const Value matrix = value_of(cast(weight, type));
    Value rows = value_of(cast(x, type));
    // GGUF's formats are made for products with rows of bytes.
    if (const auto blocks = block_weights_of(matrix))
      rows = round_to_bytes(rows, blocks->format.elements_in_block());
    const Value y = ingot::matmul(rows, ingot::transpose(matrix, {1, 0}));
    return scaled_and_shifted(y, {}, bias, x.array);
  });
}

Array layer_norm(const Operand& x, const Array& weight, const Array& bias, double epsilon) {
  return operation("layer_norm", {x, weight}, [&] {
    return scaled_and_shifted(ingot::layer_norm(value_of(x.array), {-1}, epsilon), weight, bias,
                              x.array);
  });
}

Array rms_norm(const Operand& x, const Array& weight, double epsilon) {
  return operation("rms_norm", {x, weight}, [&] {
    return scaled_and_shifted(ingot::rms_norm(value_of(x.array), {-1}, epsilon), weight, {},
                              x.array);
  });
}

Array convolution(const Operand& x, const Array& weight, const Array& bias,
                  const Sliding& sliding) {
  return operation("convolution", {x, weight}, [&] {
    const int spatial = x.array.shape().rank() - 2;
    if (spatial < 1 || weight.shape().rank() != spatial + 2)
      fail("both must have one rank, of at least 3");
    const auto entry = [&](const std::vector<int64_t>& list, int axis, int64_t least) {
      if ((list.size() != 1 && list.size() != spatial) || list[axis % list.size()] < least)
        fail("strides, dilations and paddings are 1 or {} numbers, of which only paddings may be 0",
             spatial);
      return list[axis % list.size()];
    };
    const Window window = transformed(sequence(0, spatial), [&](int axis) {
      const int64_t padding = entry(sliding.padding, axis, 0);
      return WindowAxis{weight[2 + axis].expression(), entry(sliding.stride, axis, 1),
                        entry(sliding.dilation, axis, 1), padding, padding};
    });
    if (sliding.groups < 1) fail("there must be at least one group");
    const DType type = common_type(x.array.dtype(), weight.dtype());
    return scaled_and_shifted(
        ingot::convolution(value_of(cast(x, type)), value_of(cast(weight, type)), window,
                           sliding.groups),
        {}, bias, x.array, 1);
  });
}

Array rotary_frequencies(int64_t size, double base) {
  const Tensor frequencies(DType::F32, {size / 2});
  std::ranges::copy(frequencies_of_pairs(size, base), frequencies.elements<float>().begin());
  return constant(frequencies);
}

Array rotary(const Operand& x, const Array& positions, const Array& frequencies, bool interleaved) {
  return operation("rotary", {x, positions, frequencies}, [&] {
    const Size pairs = frequencies[0];
    if (x.array[-1] != pairs * 2) fail("the last axis must have two elements for each frequency");
    const Array half = slice(x, -1, 0, pairs);
    const Value products =
        unsqueeze(value_of(cast(positions, DType::F32)), {-1}) * value_of(frequencies);
    const Array angles =
        wrap(products, joined(positions.shape().tags(), Tags{half.shape().tags().back()}));
    const auto table = [&](const char* function) {
      const Array values =
          cast(apply(function, {angles}), common_type(half.dtype(), angles.dtype()));
      return spread_over(values, half.shape().dims());
    };
    return wrap(rotate_pairs(value_of(x.array), table("cos"), table("sin"), interleaved),
                x.array.shape().tags());
  });
}

Array attention(const Operand& queries, const Array& keys, const Array& values,
                const AttentionOptions& options) {
  return operation("attention", {queries, keys, values, options.mask}, [&] {
    const Array& own = queries.array;
    const Heads heads(own.shape());
    const Sym run = (own["h"] / keys["h"]).expression();
    if (!run.is_constant() || run * keys["h"].expression() != own["h"].expression() || run == 0)
      fail("the heads of queries must be a multiple of those of keys");
    const Value q = with_heads_as_rows(heads.of(own), run);
    const Value k = heads.of(keys);

    Scoring scoring{options.scale};
    if (options.is_causal)
      scoring.end_key = iota(q.graph(), {q.dim(2), 1}, [&](const Index& i) {
        return i[0] / run + 1 + k.dim(2) - own["s"].expression();
      });
    if (options.mask) {
      if (is_integer(options.mask.dtype()))
        fail("a mask is bool, or floats to add to the scores; compare integers with 0 first");
      (options.mask.dtype() == DType::Bool ? scoring.visible : scoring.bias) = with_heads_as_rows(
          heads.flattened(options.mask, {{"h", own["h"]}, {"s", own["s"]}, {"k", keys["s"]}}), run);
    }
    const Value rows = ingot::attention(q, k, heads.of(values), scoring);
    const Dims dims = heads.with({{"h", own["h"]}, {"s", own["s"]}, {"hd", values["hd"]}});
    const Value result = view(rows, sizes_of(dims), [&](const Index& i) {
      const Sym& head = i.end()[-3];
      return Index{linearize(part(i, 0, heads.batch.size()), sizes_of(heads.batch)), head / run,
                   i.end()[-2] * run + head % run, i.back()};
    });
    const Tags tags = own.shape().tags();
    return transpose(wrap(result, Shape(own.dtype(), dims).tags()), {tags.begin(), tags.end()});
  });
}

Array append(const Operand& cache, const Size& position, const Array& values) {
  return operation("append", {cache, values}, [&] {
    const Size end = position + values["s"];
    current_trace().graph.require_le(
        end.expression(), cache.array["s"].expression(),
        fmt::format("the cache holds {} positions, and these go up to {}", cache.array["s"], end));
    return slice(assign(cache, update(cache, "s", position, values)), "s", 0, end);
  });
}

Array sample(const Operand& logits, const Array& uniform, double temperature, int64_t top) {
  return operation("sample", {logits, uniform}, [&] {
    if (!(temperature >= 0) || top < 0) fail("the temperature and the count must not be negative");
    if (temperature == 0) return argmax(logits, -1);
    const Value all = widen(value_of(logits.array));
    const Value candidates = top == 0
                                 ? iota(all.graph(), all.shape(), -1)
                                 : argsort(all, all.rank() - 1, ingot::min(top, all.dim(-1)), true);
    const auto at = [](Value data, Value positions) {
      return gather(data, positions.shape(), [&](const Index& i) {
        return joined(std::vector<GatherIndex>(i.begin(), i.end() - 1), Values{positions});
      });
    };
    const Value totals =
        cumulative(ingot::softmax((top == 0 ? all : at(all, candidates)) / temperature, -1),
                   ScalarOp::Add, all.rank() - 1);

    const Shape rows(all.dtype(), part(logits.array.shape().dims(), 0, all.rank() - 1));
    const Value draw = unsqueeze(spread_over(cast(uniform, all.dtype()), rows.dims()), {-1}) *
                       ingot::slice(totals, -1, totals.dim(-1) - 1, 1);
    const Value passed = ingot::sum(ingot::cast(less_equal(totals, draw), DType::I64), {-1}, true);
    return wrap(
        squeeze(at(candidates, ingot::minimum(passed, dim_value(all.graph(), totals.dim(-1) - 1))),
                {-1}),
        rows.tags());
  });
}

}  // namespace ingot::nn
