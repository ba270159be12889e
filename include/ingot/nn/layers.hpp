// The usual layers, with their weights in PyTorch's layouts and under its names.
#pragma once

#include "ingot/nn/array.hpp"
#include "ingot/nn/weights.hpp"

namespace ingot::nn {

/// On the last axis, which keeps its tag. The weight is [outputs, inputs].
Array linear(const Operand& x, const Array& weight, const Array& bias = {});
/// These two also work on the last axis.
Array layer_norm(const Operand& x, const Array& weight = {}, const Array& bias = {},
                 double epsilon = 1e-5);
Array rms_norm(const Operand& x, const Array& weight = {}, double epsilon = 1e-6);

/// Each list has one number for each spatial axis, or one for all.
struct Sliding {
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};
  std::vector<int64_t> dilation = {1};
  int64_t groups = 1;
};

/// Of [batch, channels, spatial...], by a weight [outputs, channels / groups, window...].
Array convolution(const Operand& x, const Array& weight, const Array& bias = {},
                  const Sliding& sliding = {});

/// Turns pairs along the last axis by positions times `frequencies`, which has one for each pair.
/// A pair's elements are half the axis apart, or if `interleaved` neighbours.
Array rotary(const Operand& x, const Array& positions, const Array& frequencies,
             bool interleaved = false);
Array rotary_frequencies(int64_t size, double base);

struct AttentionOptions {
  /// The queries are the last positions of the keys, and see none after their own.
  bool is_causal = false;
  /// By default, 1 / sqrt(the size of "hd").
  std::optional<double> scale = std::nullopt;
  /// Whether a query sees a key, or what to add to its score. The keys' axis is "k".
  Array mask = {};
};

/// The axes are "s" along the sequence, "h" for the heads and "hd" within one, and any others that
/// all three share. Several heads of queries may share one of keys and values.
Array attention(const Operand& queries, const Array& keys, const Array& values,
                const AttentionOptions& options = {});

/// Writes `values` into an argument in place, from `position` on along "s". Returns all up to their
/// end.
Array append(const Operand& cache, const Size& position, const Array& values);

/// Draws a position along the last axis, among the `top` largest if that isn't 0. `uniform` is a
/// random number from 0 to 1. A temperature of 0 takes the largest.
Array sample(const Operand& logits, const Array& uniform, double temperature = 1, int64_t top = 0);

struct Linear {
  explicit Linear(const WeightStore& store)
      : weight(store.weight("weight")), bias(store.weight_if_any("bias")) {}
  explicit Linear(Array weight, Array bias = {})
      : weight(std::move(weight)), bias(std::move(bias)) {}
  Array operator()(const Operand& x) const { return linear(x, weight, bias); }

  Array weight;
  Array bias;
};

struct Embedding {
  explicit Embedding(const WeightStore& store) : weight(store.weight("weight", {"...", "d"})) {}
  explicit Embedding(const Array& weight) : weight(weight.tagged({"...", "d"})) {}
  Array operator()(const Operand& tokens) const { return take({weight, tokens.place}, 0, tokens); }

  Array weight;
};

struct Convolution {
  explicit Convolution(const WeightStore& store, Sliding sliding = {})
      : weight(store.weight("weight")),
        bias(store.weight_if_any("bias")),
        sliding(std::move(sliding)) {}
  Array operator()(const Operand& x) const { return convolution(x, weight, bias, sliding); }

  Array weight;
  Array bias;
  Sliding sliding;
};

struct LayerNorm {
  explicit LayerNorm(const WeightStore& store, double epsilon = 1e-5)
      : weight(store.weight("weight")), bias(store.weight_if_any("bias")), epsilon(epsilon) {}
  Array operator()(const Operand& x) const { return layer_norm(x, weight, bias, epsilon); }

  Array weight;
  Array bias;
  double epsilon;
};

struct RmsNorm {
  explicit RmsNorm(const WeightStore& store, double epsilon = 1e-6)
      : weight(store.weight("weight")), epsilon(epsilon) {}
  Array operator()(const Operand& x) const { return rms_norm(x, weight, epsilon); }

  Array weight;
  double epsilon;
};

struct Rotary {
  explicit Rotary(int64_t size, double base = 10000)
      : frequencies(rotary_frequencies(size, base)) {}
  Array operator()(const Operand& x, const Array& positions) const {
    return rotary(x, positions, frequencies, interleaved);
  }

  Array frequencies;
  bool interleaved = false;
};

}  // namespace ingot::nn
