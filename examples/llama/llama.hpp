// A model of the Llama family, as a Hugging Face folder holds it.
//
// Its axes are "b" for the batch, "s" along the text, "d" for the features, "h" for the heads and
// "hd" within one.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "ingot/nn.hpp"

namespace llama {

namespace nn = ingot::nn;
using ingot::DType;
using nn::Array;

inline nlohmann::json read_json(const std::filesystem::path& path) {
  auto json = nlohmann::json::parse(std::ifstream(path), nullptr, false);
  if (!json.is_object()) throw ingot::UserError(path.string() + " is missing, or is not JSON");
  return json;
}

struct Config {
  explicit Config(const nlohmann::json& json)
      : heads(json.at("num_attention_heads")),
        shared_heads(json.value("num_key_value_heads", heads)),
        head_size(json.value("head_dim", json.value("hidden_size", 0) / std::max(heads, 1))),
        epsilon(json.at("rms_norm_eps")) {
    const nlohmann::json rope = json.value("rope_parameters", json);
    rotary_base = rope.value("rope_theta", 10000.0);
    if (json.at("model_type") != "llama" || json.value("hidden_act", "silu") != "silu" ||
        rope.value("rope_type", "default") != "default" ||
        !json.value("rope_scaling", nlohmann::json()).is_null())
      throw ingot::UserError("the model is not a Llama with SiLU and plain rotary embeddings");
  }

  int heads;
  int shared_heads;
  int head_size;
  double epsilon;
  double rotary_base;
};

/// On a mesh, each process computes some of a layer's outputs, or takes some of its inputs.
enum Split : uint8_t { kByOutputs, kByInputs };

inline nn::Linear sharded(const nn::WeightStore& store, Split split) {
  return nn::Linear(shard(store.weight("weight"), int{split}), store.weight_if_any("bias"));
}

/// One layer's keys and values of the text so far.
struct Cache {
  Array keys;
  Array values;
  nn::Size filled;
};

struct Attention {
  Attention(const nn::WeightStore& store, const Config& config)
      : q_proj(sharded(store["q_proj"], kByOutputs)),
        k_proj(sharded(store["k_proj"], kByOutputs)),
        v_proj(sharded(store["v_proj"], kByOutputs)),
        o_proj(sharded(store["o_proj"], kByInputs)),
        rotary(config.head_size, config.rotary_base),
        head_size(config.head_size) {}

  Array operator()(const Array& input, const std::optional<Cache>& cache = {}) const {
    const Array x = input.tagged({"b", "s", "d"});
    const auto heads = [&](const Array& y) {
      return split(y, "d", {{"h", -1}, {"hd", head_size}});
    };
    const Array positions = nn::range({"s", x["s"]}, cache ? cache->filled : 0);
    const Array queries = rotary(heads(q_proj(x)), positions);
    Array keys = rotary(heads(k_proj(x)), positions);
    Array values = heads(v_proj(x));
    if (cache) {
      keys = append(cache->keys, cache->filled, keys);
      values = append(cache->values, cache->filled, values);
    }
    return o_proj(merge(attention(queries, keys, values, {.is_causal = true}), {"h", "hd"}, "d"));
  }

  nn::Linear q_proj, k_proj, v_proj, o_proj;
  nn::Rotary rotary;
  int head_size;
};

struct Mlp {
  explicit Mlp(const nn::WeightStore& store)
      : gate_proj(sharded(store["gate_proj"], kByOutputs)),
        up_proj(sharded(store["up_proj"], kByOutputs)),
        down_proj(sharded(store["down_proj"], kByInputs)) {}

  Array operator()(const Array& x) const { return down_proj(silu(gate_proj(x)) * up_proj(x)); }

  nn::Linear gate_proj, up_proj, down_proj;
};

struct Layer {
  Layer(const nn::WeightStore& store, const Config& config)
      : input_layernorm(store["input_layernorm"], config.epsilon),
        self_attn(store["self_attn"], config),
        post_attention_layernorm(store["post_attention_layernorm"], config.epsilon),
        mlp(store["mlp"]) {}

  Array operator()(const Array& x, const std::optional<Cache>& cache = {}) const {
    const Array attended = x + self_attn(input_layernorm(x), cache);
    return attended + mlp(post_attention_layernorm(attended));
  }

  nn::RmsNorm input_layernorm;
  Attention self_attn;
  nn::RmsNorm post_attention_layernorm;
  Mlp mlp;
};

struct Llama {
  Llama(const nn::WeightStore& store, const Config& config)
      : embed_tokens(shard(store.weight("model.embed_tokens.weight"), 0)),
        norm(store["model.norm"], config.epsilon),
        lm_head(sharded(store[store.contains("lm_head") ? "lm_head" : "model.embed_tokens"],
                        kByOutputs)) {
    for (int i = 0; i < store["model.layers"].count(); ++i)
      layers.emplace_back(store["model.layers"][i], config);
  }

  /// Gives the features of each position. There is a cache for each layer, or for none.
  Array read(const Array& tokens, const std::vector<Cache>& caches = {}) const {
    Array x = cast(embed_tokens(tokens.tagged({"b", "s"})), DType::F32);
    for (size_t i = 0; i < layers.size(); ++i)
      x = layers[i](x, caches.empty() ? std::nullopt : std::optional(caches[i]));
    return x;
  }

  Array logits(const Array& features) const { return lm_head(norm(features)); }

  nn::Embedding embed_tokens;
  std::vector<Layer> layers;
  nn::RmsNorm norm;
  nn::Linear lm_head;
};

}  // namespace llama
