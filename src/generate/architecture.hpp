// What tells one decoder-only transformer from another.
#pragma once

#include "generate/rope.hpp"
#include "ingot/nn/weights.hpp"

namespace ingot::generate {

/// Where a file has each layer's weights. A part that the file lacks is left out of the model.
struct WeightNames {
  std::string embedding;
  std::string position_embedding;
  std::string layers;
  std::string final_norm;
  /// Without it, the embedding gives the logits too.
  std::string head;

  // The rest lie under a layer.
  std::string attention_norm;
  /// The next three as one.
  std::string fused_projection;
  std::string query, key, value;
  std::string query_norm, key_norm;
  std::string attention_output;
  std::string norm_after_attention;
  std::string mlp_norm;
  /// A gated model without this has it as the first half of `up`.
  std::string gate;
  std::string up, down;
  std::string norm_after_mlp;
};

enum class Activation : uint8_t { Silu, Gelu, GeluByTanh, Relu };

struct Architecture {
  struct Layer {
    /// A token sees only so many positions.
    int64_t window;
    Rope rope;
  };

  WeightNames names;
  std::vector<Layer> layers;
  int64_t context;
  int64_t heads;
  int64_t key_heads;
  int64_t head_size;

  double embedding_scale = 1;
  double attention_scale;
  /// If positive, a tanh keeps the logits within this bound.
  double logit_cap = 0;
  Activation activation;
  bool is_gated = true;

  bool has_layer_norms = false;
  double epsilon;
  /// It is added to the norms' weights.
  double norm_offset = 0;

  /// The matrices are [inputs, outputs].
  bool is_transposed = false;
  /// The rotary pairs are neighbours.
  bool interleaves_pairs = false;
};

struct Checkpoint {
  Architecture architecture;
  nn::WeightStore weights;
};

/// `path` and `context` are as an Engine takes them.
Checkpoint open_checkpoint(const std::filesystem::path& path, int64_t context);

}  // namespace ingot::generate
