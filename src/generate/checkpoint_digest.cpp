// The bindings here stop compiling when a struct gains a field, which the digest must then cover.
#include "generate/checkpoint_digest.hpp"

#include <bit>

namespace ingot::generate {
namespace {

void add_names(emit::Hasher& hasher, const WeightNames& names) {
  const auto& [embedding, position_embedding, layers, final_norm, head, attention_norm,
               fused_projection, query, key, value, query_norm, key_norm, attention_output,
               norm_after_attention, mlp_norm, gate, up, down, norm_after_mlp] = names;
  for (const std::string& name :
       {embedding, position_embedding, layers, final_norm, head, attention_norm, fused_projection,
        query, key, value, query_norm, key_norm, attention_output, norm_after_attention, mlp_norm,
        gate, up, down, norm_after_mlp})
    hasher.add(name);
}

void add_architecture(emit::Hasher& hasher, const Architecture& model) {
  const auto& [names, layers, context, heads, key_heads, head_size, embedding_scale,
               attention_scale, logit_cap, activation, is_gated, has_layer_norms, epsilon,
               norm_offset, is_transposed, interleaves_pairs] = model;
  add_names(hasher, names);
  hasher.add(layers.size());
  for (const auto& [window, rope] : layers) {
    const auto& [frequencies, scale] = rope;
    hasher.add(window).add(std::as_bytes(std::span(frequencies))).add(std::bit_cast<int>(scale));
  }
  // The context counts only through the layers.
  hasher.add(heads).add(key_heads).add(head_size).add(static_cast<int>(activation));
  for (const double x : {embedding_scale, attention_scale, logit_cap, epsilon, norm_offset})
    hasher.add(std::bit_cast<int64_t>(x));
  hasher.add(is_gated).add(has_layer_norms).add(is_transposed).add(interleaves_pairs);
}

}  // namespace

emit::Digest digest_of(const Checkpoint& model, DType cache_type) {
  emit::Hasher hasher;
  hasher.add("language model").add(short_name(cache_type));
  add_architecture(hasher, model.architecture);
  for (const std::string& name : model.weights.names())
    hasher.add(name).add(model.weights.stored_type(name));
  return hasher.digest();
}

}  // namespace ingot::generate
