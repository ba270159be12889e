#include "generate/config.hpp"

#include <cmath>

#include "base/file.hpp"
#include "base/limits.hpp"

namespace ingot::generate {
namespace {

using nlohmann::json;

constexpr size_t kLargestConfig = 16 << 20;
constexpr int kDeepestConfig = 64;

/// GGUF's keys, which follow the name of the architecture, and where their values go.
constexpr auto kKeysOfGguf = std::to_array<std::pair<const char*, const char*>>({
    {"block_count", "/num_hidden_layers"},
    {"context_length", "/max_position_embeddings"},
    {"embedding_length", "/hidden_size"},
    {"expert_count", "/num_local_experts"},
    {"final_logit_softcapping", "/final_logit_softcapping"},
    {"attention.head_count", "/num_attention_heads"},
    {"attention.head_count", "/num_key_value_heads"},
    {"attention.head_count_kv", "/num_key_value_heads"},
    {"attention.key_length", "/head_dim"},
    {"attention.key_length", "/query_pre_attn_scalar"},
    {"attention.layer_norm_epsilon", "/layer_norm_epsilon"},
    {"attention.layer_norm_rms_epsilon", "/rms_norm_eps"},
    {"attention.sliding_window", "/sliding_window"},
    {"attention.sliding_window_pattern", "/sliding_window_pattern"},
    {"rope.dimension_count", "/rotary_dim"},
    {"rope.freq_base", "/rope_theta"},
    {"rope.freq_base_swa", "/rope_local_base_freq"},
    {"rope.scaling.type", "/rope_scaling/rope_type"},
    {"rope.scaling.factor", "/rope_scaling/factor"},
    {"rope.scaling.attn_factor", "/rope_scaling/attention_factor"},
    {"rope.scaling.original_context_length", "/rope_scaling/original_max_position_embeddings"},
    {"rope.scaling.yarn_beta_fast", "/rope_scaling/beta_fast"},
    {"rope.scaling.yarn_beta_slow", "/rope_scaling/beta_slow"},
});

/// And its tensors that are settings.
constexpr auto kTensorsOfGguf = std::to_array<std::pair<const char*, const char*>>({
    {"rope_freqs.weight", "/rope_scaling/divisors"},
    {"rope_factors_long.weight", "/rope_scaling/long_factor"},
    {"rope_factors_short.weight", "/rope_scaling/short_factor"},
});

}  // namespace

Config Config::of_folder(const std::filesystem::path& folder) {
  const MappedFile file(folder / "config.json");
  if (file.text().size() > kLargestConfig) fail("its config.json is past the limit of 16 MiB");
  const auto limit_depth = [](int depth, json::parse_event_t, json&) {
    return depth < kDeepestConfig;
  };
  const json all = json::parse(file.text(), limit_depth, false);
  if (!all.is_object()) fail("its config.json is not a JSON object");
  return Config(all);
}

Config Config::of_gguf(const Gguf& file) {
  const auto name =
      Config({{"general.architecture", file.metadata.value("general.architecture", json())}})
          .get<std::string>("general.architecture");
  json all = {{"model_type", name}};
  for (const auto& [key, place] : kKeysOfGguf) {
    const json value = file.metadata.value(name + "." + key, json());
    if (!value.is_null() && value != 0 && value != "none") all[json::json_pointer(place)] = value;
  }
  for (const auto& [key, place] : kTensorsOfGguf) {
    const auto found = file.tensors.find(key);
    if (found == file.tensors.end()) continue;
    if (found->second.type->plain != DType::F32) fail("its tensor {} is not float32", quote(key));
    const std::span<float> numbers = found->second.stored.elements<float>();
    all[json::json_pointer(place)] = std::vector(numbers.begin(), numbers.end());
  }
  if (file.tensors.contains("rope_factors_long.weight"))
    all["rope_scaling"]["rope_type"] = "longrope";
  // The format has no key for this scale, which is another for the largest of that family.
  constexpr int kLayersOfLargestGemma = 62;
  if (const Config known(all);
      name == "gemma3" && known.count("num_hidden_layers") == kLayersOfLargestGemma)
    all["query_pre_attn_scalar"] = known.count("hidden_size") / known.count("num_attention_heads");
  // A key that is missing means no window, whatever the default of the architecture.
  all.emplace("sliding_window", nullptr);
  return Config(all);
}

int64_t Config::count(const std::string& key, std::optional<int64_t> otherwise) const {
  const double x = get<double>(key, otherwise);
  if (!(x >= 1 && x <= kMaxDim && x == std::floor(x)))
    fail("in its configuration, {} must be a whole number above 0, and is {}", quote(key), x);
  return x;
}

double Config::positive(const std::string& key, std::optional<double> otherwise) const {
  const double x = get<double>(key, otherwise);
  if (!(x > 0 && std::isfinite(x)))
    fail("in its configuration, {} must be above 0, and is {}", quote(key), x);
  return x;
}

Config Config::operator[](const std::string& key) const {
  return Config(get<json::object_t>(key, json::object_t()));
}

Config Config::over(const Config& defaults) const {
  json all = defaults.json_;
  all.update(json_);
  return Config(all);
}

}  // namespace ingot::generate
