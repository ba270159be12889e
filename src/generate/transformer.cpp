// The axes are "s" for the tokens, "d" for the features, "h" for the heads and "hd" within one.
#include "generate/transformer.hpp"

#include <numeric>

#include "generate/batch.hpp"
#include "generate/shares.hpp"
#include "ingot/nn/layers.hpp"
#include "nn/tracing.hpp"
#include "ops/attention/paged_attention.hpp"

namespace ingot::generate {
namespace {

using nn::Array;
using nn::WeightStore;

/// A share of a sum starts with a whole group, so that --quantize rounds it as it would the whole.
constexpr int64_t kQuantizedGroup = 32;

class Transformer {
 public:
  Transformer(const Checkpoint& model, const Mesh& mesh)
      : model_(model.architecture),
        names_(model_.names),
        weights_(model.weights),
        mesh_(mesh),
        group_(model_.heads / model_.key_heads),
        padded_head_((model_.head_size + kPagedHeadUnit - 1) / kPagedHeadUnit * kPagedHeadUnit) {}

  std::vector<nn::Argument> arguments(DType cache_type) const {
    const nn::Shape of_tokens(DType::I32, {{"s", "tokens"}});
    std::vector<nn::Argument> all{{"tokens", of_tokens},
                                  {"positions", of_tokens},
                                  {"list_starts", of_tokens},
                                  {"pages", {DType::I32, {{"entry", "entries"}}}},
                                  {"wanted", {DType::I32, {{"s", "wanted"}}}}};
    for (int i = 0; i < std::ssize(model_.layers); ++i) {
      const nn::Dims head{{"page", "pages"},
                          {"h", own_key_heads(weights_[names_.layers][i]).count}};
      all.emplace_back(nn::Shape(
          cache_type, joined(head, nn::Dims{{"hd", padded_head_}, {"slot", kPageTokens}})));
      all.emplace_back(nn::Shape(
          cache_type, joined(head, nn::Dims{{"slot", kPageTokens}, {"hd", padded_head_}})));
    }
    return all;
  }

  Array step(const nn::Arrays& given) const {
    const Step step{given[1], given[2], given[3]};
    const Array embedding = weights_[names_.embedding].weight("weight", {"token", "d"});
    Array x = cast(take(embedding, 0, given[0]), DType::F32) * model_.embedding_scale;
    if (has(weights_, names_.position_embedding))
      x = x + nn::Embedding(weights_[names_.position_embedding])(step.positions);

    for (int i = 0; i < std::ssize(model_.layers); ++i) {
      const WeightStore layer = weights_[names_.layers][i];
      const auto pages = given.begin() + std::size(Batch::kParts) + 2 * i;
      Array attended = attend(norm(x, layer[names_.attention_norm]), layer, model_.layers[i], step,
                              pages[0], pages[1]);
      // After the last attention, the other tokens count for nothing.
      if (i + 1 == std::ssize(model_.layers)) {
        x = take(x, "s", given[4]);
        attended = take(attended, "s", given[4]);
      }
      attended = project_back(attended, layer[names_.attention_output],
                              own_key_heads(layer).times(group_ * model_.head_size));
      x = x + norm_if_any(attended, layer, names_.norm_after_attention);
      x = x +
          norm_if_any(mlp(norm(x, layer[names_.mlp_norm]), layer), layer, names_.norm_after_mlp);
    }
    return logits(norm(x, weights_[names_.final_norm]), embedding);
  }

 private:
  struct Step {
    Array positions;
    Array list_starts;
    Array pages;
  };

  static bool has(const WeightStore& store, const std::string& name) {
    return !name.empty() && store.contains(name);
  }

  static int64_t size_of_axis(const Array& x, int axis) { return x[axis].fixed().value(); }

  /// As [outputs, inputs].
  Array matrix(const WeightStore& store) const {
    const Array weight = store.weight("weight", {"", ""});
    return model_.is_transposed ? transpose(weight, {1, 0}) : weight;
  }

  /// The inputs of a matrix can be split only between its blocks.
  static int64_t unit_of_inputs(const WeightStore& store) {
    const GgufType* blocks = store.weight("weight").state().blocks;
    return blocks ? blocks->elements : kQuantizedGroup;
  }

  Share own_key_heads(const WeightStore& layer) const {
    const int64_t unit = unit_of_inputs(layer[names_.attention_output]);
    return {mesh_, model_.key_heads, unit / std::gcd(unit, group_ * model_.head_size)};
  }

  /// Computes some of the outputs of a linear layer, which must have `all` of them.
  Array project(const Array& x, const WeightStore& store, const Share& outputs, int64_t all) const {
    const Array weight = matrix(store);
    if (weight[0] != all)
      fail("its configuration gives a layer {} outputs, but the weights are {}", all,
           weight.shape());
    const auto own = [&](const Array& y) {
      return y ? slice(y, 0, outputs.first, outputs.count) : y;
    };
    return linear(x, own(weight), own(store.weight_if_any("bias")));
  }

  /// Each process has some of the inputs of a linear layer, and gets all its outputs.
  Array project_back(const Array& x, const WeightStore& store, const Share& inputs) const {
    const Array bias = store.weight_if_any("bias");
    if (inputs.is_whole) return linear(x, matrix(store), bias);
    const Array own = linear(x, slice(matrix(store), 1, inputs.first, inputs.count));
    const Array all = sum(stack_of_processes(own, mesh_), {0});
    return bias ? all + bias : all;
  }

  Array norm(const Array& x, const WeightStore& store) const {
    Array weight = cast(store.weight("weight"), DType::F32);
    if (model_.norm_offset != 0) weight = weight + model_.norm_offset;
    return model_.has_layer_norms
               ? layer_norm(x, weight, store.weight_if_any("bias"), model_.epsilon)
               : rms_norm(x, weight, model_.epsilon);
  }

  Array norm_if_any(const Array& x, const WeightStore& layer, const std::string& name) const {
    return has(layer, name) ? norm(x, layer[name]) : x;
  }

  Array rotate(const Array& x, const Rope& rope, const Array& positions) const {
    if (rope.frequencies.empty()) return x;
    const int64_t pairs = rope.frequencies.size();
    const Array frequencies = nn::constant({DType::F32, {pairs}, rope.frequencies.data(), nullptr});
    Array turned =
        rotary(slice(x, "hd", 0, 2 * pairs), positions, frequencies, model_.interleaves_pairs);
    if (rope.scale != 1) turned = turned * rope.scale;
    if (2 * pairs == model_.head_size) return turned;
    return nn::concat({turned, slice(x, "hd", 2 * pairs, model_.head_size - 2 * pairs)}, "hd");
  }

  /// Gives this process's heads, merged.
  Array attend(const Array& x, const WeightStore& layer, const Architecture::Layer& own,
               const Step& step, const Array& key_pages, const Array& value_pages) const {
    const Share heads = own_key_heads(layer).times(model_.head_size);
    const int64_t of_keys = model_.key_heads * model_.head_size;
    const auto heads_of = [&](const std::string& name, int64_t factor, int64_t offset) {
      const Array y =
          has(layer, names_.fused_projection)
              ? project(x, layer[names_.fused_projection],
                        heads.times(factor).after(offset * of_keys), (group_ + 2) * of_keys)
              : project(x, layer[name], heads.times(factor), factor * of_keys);
      return split(y, "d", {{"h", -1}, {"hd", model_.head_size}});
    };
    const Array queries = norm_if_any(heads_of(names_.query, group_, 0), layer, names_.query_norm);
    const Array keys = norm_if_any(heads_of(names_.key, 1, group_), layer, names_.key_norm);
    const Array values = heads_of(names_.value, 1, group_ + 1);

    return nn::operation("attention", {x}, [&] {
      const Value attended =
          paged_attention({static_cast<float>(model_.attention_scale), own.window},
                          {stored(padded(split(rotate(queries, own.rope, step.positions), "h",
                                               {{"h", -1}, {"g", group_}}))),
                           remember(key_pages, rotate(keys, own.rope, step.positions), step),
                           remember(value_pages, values, step), value_of(step.pages),
                           value_of(step.list_starts), value_of(step.positions)});
      const Array all = nn::wrap(attended, {"s", "h", "g", "hd"});
      return merge(slice(all, "hd", 0, model_.head_size), {"h", "g", "hd"}, "d");
    });
  }

  Value padded(const Array& heads) const {
    const Shape none(heads.shape().rank(), 0);
    Shape after = none;
    after.back() = padded_head_ - model_.head_size;
    return pad(value_of(heads), none, after, Scalar(DType::F32, 0));
  }

  /// Writes each token's keys or values into its slot, and gives all the pages.
  Value remember(const Array& pages, const Array& heads, const Step& step) const {
    const auto of_token = [](const Array& x) { return unsqueeze(value_of(x), {1, 2}); };
    const Array earlier = step.positions / kPageTokens;
    const Value page = of_token(take(step.pages, 0, step.list_starts + earlier));
    const Value slot = of_token(step.positions - earlier * kPageTokens);
    const bool has_slots_last = pages.shape().position("slot") == 3;
    const Value updated =
        scatter(value_of(pages), saturated(padded(heads), pages.dtype()), [&](const Index& i) {
          return has_slots_last ? std::vector<GatherIndex>{page, i[1], i[2], slot}
                                : std::vector<GatherIndex>{page, i[1], slot, i[2]};
        });
    return value_of(assign(pages, nn::wrap(updated, pages.shape().tags())));
  }

  /// What is too large for the type becomes its largest number.
  static Value saturated(Value x, DType type) {
    const double largest = type == DType::F16 ? 65504 : type == DType::F8E4M3FN ? 448 : 0;
    return ingot::cast(largest > 0 ? minimum(maximum(x, -largest), largest) : x, type);
  }

  Array activate(const Array& x) const {
    if (model_.activation == Activation::Silu) return silu(x);
    if (model_.activation == Activation::Relu) return relu(x);
    return gelu(x, model_.activation == Activation::GeluByTanh);
  }

  Array mlp(const Array& x, const WeightStore& layer) const {
    const WeightStore down = layer[names_.down];
    const WeightStore up = layer[names_.up];
    const int64_t width = size_of_axis(matrix(down), 1);
    const Share own(mesh_, width, unit_of_inputs(down));
    if (!model_.is_gated) return project_back(activate(project(x, up, own, width)), down, own);
    const bool is_fused = !has(layer, names_.gate);
    const Array gate =
        is_fused ? project(x, up, own, 2 * width) : project(x, layer[names_.gate], own, width);
    const Array hidden =
        is_fused ? project(x, up, own.after(width), 2 * width) : project(x, up, own, width);
    return project_back(activate(gate) * hidden, down, own);
  }

  Array logits(const Array& x, const Array& embedding) const {
    const bool is_tied = !has(weights_, names_.head);
    const Array head = is_tied ? embedding : weights_[names_.head].weight("weight", {"token", "d"});
    const int64_t size = size_of_axis(head, 0);
    const Share own(mesh_, size, size % mesh_.size == 0 ? 1 : size);
    Array all = linear(x, slice(head, 0, own.first, own.count));
    if (!own.is_whole)
      all = merge(transpose(stack_of_processes(all, mesh_), {1, 0, 2}), {1, 2}, "d");
    if (!is_tied && weights_[names_.head].contains("bias"))
      all = all + weights_[names_.head].weight("bias");
    return model_.logit_cap > 0 ? tanh(all / model_.logit_cap) * model_.logit_cap : all;
  }

  const Architecture& model_;
  const WeightNames& names_;
  const WeightStore& weights_;
  const Mesh& mesh_;
  /// So many heads of queries share one of keys.
  int64_t group_;
  int64_t padded_head_;
};

}  // namespace

nn::Trace trace_step(const Checkpoint& model, DType cache_type, const Mesh& mesh) {
  const Transformer transformer(model, mesh);
  return {[&](const nn::Arrays& given) { return transformer.step(given); },
          transformer.arguments(cache_type)};
}

}  // namespace ingot::generate
