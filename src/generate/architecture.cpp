#include "generate/architecture.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "base/vectors.hpp"

namespace ingot::generate {
namespace {

constexpr int64_t kLongestDefaultContext = 8192;
constexpr int64_t kLargestHeadSize = 1024;

/// Each family has the settings that its config.json may leave out.
const std::map<std::string, const char*> kFamilies{
    {"gemma3", R"({"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
        "hidden_size": 2304, "num_hidden_layers": 26, "hidden_activation": "gelu_pytorch_tanh",
        "max_position_embeddings": 131072, "query_pre_attn_scalar": 256, "sliding_window": 4096,
        "sliding_window_pattern": 6, "rope_theta": 1e6, "tie_word_embeddings": true})"},
    {"gpt2", R"({"activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
        "tie_word_embeddings": true})"},
    {"llama", R"({"max_position_embeddings": 2048})"},
    {"mistral", R"({"num_key_value_heads": 8, "max_position_embeddings": 131072,
        "sliding_window": 4096})"},
    {"phi3", R"({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5})"},
    {"qwen2", R"({"max_position_embeddings": 32768, "sliding_window": 4096,
        "max_window_layers": 28})"},
    {"qwen3", R"({"max_position_embeddings": 32768, "sliding_window": 4096,
        "max_window_layers": 28, "head_dim": 128})"},
};

WeightNames names_in_gguf() {
  return {.embedding = "token_embd",
          .position_embedding = "position_embd",
          .layers = "blk",
          .final_norm = "output_norm",
          .head = "output",
          .attention_norm = "attn_norm",
          .fused_projection = "attn_qkv",
          .query = "attn_q",
          .key = "attn_k",
          .value = "attn_v",
          .query_norm = "attn_q_norm",
          .key_norm = "attn_k_norm",
          .attention_output = "attn_output",
          .norm_after_attention = "post_attention_norm",
          .mlp_norm = "ffn_norm",
          .gate = "ffn_gate",
          .up = "ffn_up",
          .down = "ffn_down",
          .norm_after_mlp = "post_ffw_norm"};
}

WeightNames names_in_transformers(const std::string& family) {
  if (family == "gpt2") {
    return {.embedding = "wte",
            .position_embedding = "wpe",
            .layers = "h",
            .final_norm = "ln_f",
            .attention_norm = "ln_1",
            .fused_projection = "attn.c_attn",
            .attention_output = "attn.c_proj",
            .mlp_norm = "ln_2",
            .up = "mlp.c_fc",
            .down = "mlp.c_proj"};
  }
  const bool is_gemma = family == "gemma3";
  return {.embedding = "embed_tokens",
          .layers = "layers",
          .final_norm = "norm",
          .attention_norm = "input_layernorm",
          .fused_projection = "self_attn.qkv_proj",
          .query = "self_attn.q_proj",
          .key = "self_attn.k_proj",
          .value = "self_attn.v_proj",
          .query_norm = "self_attn.q_norm",
          .key_norm = "self_attn.k_norm",
          .attention_output = "self_attn.o_proj",
          .norm_after_attention = is_gemma ? "post_attention_layernorm" : "",
          .mlp_norm = is_gemma ? "pre_feedforward_layernorm" : "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = family == "phi3" ? "mlp.gate_up_proj" : "mlp.up_proj",
          .down = "mlp.down_proj",
          .norm_after_mlp = "post_feedforward_layernorm"};
}

/// The names have a prefix that depends on the class that saved them.
WeightNames located(WeightNames names, const nn::WeightStore& weights, bool is_tied) {
  const auto prefix_of = [&](const std::string& layer) {
    const std::string end = layer + ".weight";
    for (const std::string& name : weights.names()) {
      if (name == end || name.ends_with("." + end)) return name.substr(0, name.size() - end.size());
    }
    return std::string();
  };
  const std::string prefix = prefix_of(names.embedding);
  for (std::string* name :
       {&names.embedding, &names.position_embedding, &names.layers, &names.final_norm})
    *name = name->empty() ? "" : prefix + *name;
  names.head = prefix_of("lm_head") + "lm_head";
  if (!is_tied) weights.weight(names.head + ".weight");
  return names;
}

std::string family_of(const Config& config) {
  const auto type = config.get<std::string>("model_type");
  const std::string family = type == "gemma3_text" ? "gemma3" : type;
  if (!kFamilies.contains(family)) {
    fail("its architecture {} is not supported; these are: {}", quote(type),
         fmt::join(transformed(kFamilies, [](const auto& x) { return x.first; }), ", "));
  }
  return family;
}

void refuse_variants(const Config& config) {
  for (const char* key : {"num_local_experts", "attn_logit_softcapping"}) {
    if (config.get<double>(key, 0) != 0) fail("its setting {} is not supported", quote(key));
  }
  for (const char* key :
       {"add_cross_attention", "scale_attn_by_inverse_layer_idx", "use_bidirectional_attention"}) {
    if (config.get<bool>(key, false)) fail("its setting {} is not supported", quote(key));
  }
}

Config with_usual_names(const Config& config) {
  nlohmann::json renamed = nlohmann::json::object();
  for (const auto& [own, usual] :
       std::map<std::string, std::string>{{"n_embd", "hidden_size"},
                                          {"n_head", "num_attention_heads"},
                                          {"n_layer", "num_hidden_layers"},
                                          {"n_positions", "max_position_embeddings"},
                                          {"activation_function", "hidden_act"},
                                          {"hidden_activation", "hidden_act"}}) {
    if (config.has(own)) renamed[usual] = config.get<nlohmann::json>(own);
  }
  return Config(renamed).over(config);
}

Activation activation_of(const Config& config) {
  using enum Activation;
  const std::map<std::string, Activation> known{{"silu", Silu},
                                                {"swish", Silu},
                                                {"gelu", Gelu},
                                                {"gelu_new", GeluByTanh},
                                                {"gelu_fast", GeluByTanh},
                                                {"gelu_pytorch_tanh", GeluByTanh},
                                                {"relu", Relu}};
  const auto name = config.get<std::string>("hidden_act", "silu");
  if (!known.contains(name)) fail("its activation {} is not supported", quote(name));
  return known.at(name);
}

bool is_sliding(const Config& config, const std::string& family, int layer) {
  if (!config.has("sliding_window") || family == "llama" || family == "gpt2") return false;
  if (family == "mistral" || family == "phi3") return true;
  if (config.has("layer_types")) {
    const auto types = config.get<std::vector<std::string>>("layer_types");
    if (layer >= types.size()) fail("in its configuration, 'layer_types' is too short");
    return types[layer] == "sliding_attention";
  }
  if (family == "gemma3") return (layer + 1) % config.count("sliding_window_pattern") != 0;
  return config.get<bool>("use_sliding_window", false) &&
         layer >= config.get<double>("max_window_layers");
}

Config rope_settings(const Config& config, const std::string& family, bool is_local) {
  const Config all = config["rope_parameters"];
  const std::string kind = is_local ? "sliding_attention" : "full_attention";
  const Config older = is_local && family == "gemma3"
                           ? Config({{"rope_theta", config.positive("rope_local_base_freq", 1e4)}})
                           : config["rope_scaling"].over(
                                 Config({{"rope_theta", config.positive("rope_theta", 1e4)}}));
  const Config own = (all.has(kind) ? all[kind] : all).over(older).over(config);
  // Phi-3 has this beside the scaling, and there it counts.
  const std::string key = "original_max_position_embeddings";
  return config.has(key) ? Config({{key, config.count(key)}}).over(own) : own;
}

int64_t choose_context(const Config& settings, int64_t wanted) {
  const int64_t longest = longest_context(settings);
  if (wanted < 0 || wanted > longest)
    fail("its context can be at most {} tokens, and not {}", longest, wanted);
  return wanted > 0 ? wanted : std::min(usual_context(settings), kLongestDefaultContext);
}

Architecture describe(const Config& given, const nn::WeightStore& weights, bool is_gguf,
                      int64_t context) {
  const std::string family = family_of(given);
  if (given.has("quantization_config")) {
    fail("its weights are quantised by {}, which is not supported; use a GGUF file or --quantize",
         quote(given["quantization_config"].get<std::string>("quant_method", "another library")));
  }
  const Config config =
      with_usual_names((given.has("text_config") ? given["text_config"] : given)
                           .over(Config(nlohmann::json::parse(kFamilies.at(family)))));
  refuse_variants(config);

  Architecture model;
  model.names = is_gguf ? names_in_gguf()
                        : located(names_in_transformers(family), weights,
                                  config.get<bool>("tie_word_embeddings", false));
  model.context = choose_context(rope_settings(config, family, false), context);
  model.heads = config.count("num_attention_heads");
  model.key_heads =
      family == "gpt2" ? model.heads : config.count("num_key_value_heads", model.heads);
  model.head_size = config.count("head_dim", config.count("hidden_size") / model.heads);
  if (model.heads % model.key_heads != 0)
    fail("its {} heads of queries can't share {} of keys", model.heads, model.key_heads);
  if (model.head_size > kLargestHeadSize)
    fail("its heads are past the limit of {} elements", kLargestHeadSize);
  model.attention_scale = 1 / std::sqrt(model.head_size);
  model.activation = activation_of(config);
  model.epsilon =
      config.get<double>(family == "gpt2" ? "layer_norm_epsilon" : "rms_norm_eps", 1e-6);
  model.interleaves_pairs = is_gguf && family == "llama";
  if (family == "gemma3") {
    model.embedding_scale = std::sqrt(config.count("hidden_size"));
    model.attention_scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar"));
    model.logit_cap = config.get<double>("final_logit_softcapping", 0);
    model.norm_offset = is_gguf ? 0 : 1;
  } else if (family == "gpt2") {
    if (!config.get<bool>("scale_attn_weights", true)) model.attention_scale = 1;
    model.is_gated = false;
    model.has_layer_norms = true;
    model.is_transposed = !is_gguf;
  }

  const int64_t layers = config.count("num_hidden_layers");
  if (const int found = weights[model.names.layers].count(); found < layers)
    fail("its configuration has {} layers, but its weights only {}", layers, found);
  for (int i = 0; i < layers; ++i) {
    const bool is_local = is_sliding(config, family, i);
    model.layers.push_back({is_local ? config.count("sliding_window") : INT32_MAX,
                            family == "gpt2" ? Rope()
                                             : make_rope(rope_settings(config, family, is_local),
                                                         model.head_size, model.context)});
  }
  return model;
}

}  // namespace

Checkpoint open_checkpoint(const std::filesystem::path& path, int64_t context) {
  const auto in_model = [&](const auto& action) {
    return with_context([&] { return printable(path.string()); }, action);
  };
  if (std::error_code missing; !is_directory(path, missing)) {
    const Gguf file = read_gguf(path);
    const nn::WeightStore weights(file);
    return {in_model([&] { return describe(Config::of_gguf(file), weights, true, context); }),
            weights};
  }
  const Config config = in_model([&] { return Config::of_folder(path); });
  in_model([&] { return family_of(config); });
  const nn::WeightStore weights(path);
  return {in_model([&] { return describe(config, weights, false, context); }), weights};
}

}  // namespace ingot::generate
