// Feeds a compiled Llama, and keeps its caches.
#pragma once

#include <random>
#include <span>

#include "llama.hpp"

namespace llama {

struct Sampling {
  double temperature = 0;
  int top = 40;
  unsigned seed = 0;
};

class Generator {
 public:
  Generator(const nn::Platform& platform, const nn::WeightStore& weights, const Config& config,
            int64_t capacity, const Sampling& sampling = {})
      : capacity_(capacity),
        random_(sampling.seed),
        model_(platform.load(trace({weights, config}, config, sampling), weights)) {
    for (size_t i = kFirstCache; i < model_.inputs().size(); ++i)
      caches_.emplace_back(
          DType::F32, std::vector<int64_t>{1, config.shared_heads, capacity, config.head_size});
  }

  /// Reads further tokens, and draws the one after them.
  int64_t next(std::span<const int64_t> tokens) {
    if (tokens.empty()) throw ingot::UserError("the prompt is empty");
    if (std::ssize(tokens) > room())
      throw ingot::UserError("the text has " + std::to_string(filled_ + tokens.size()) +
                             " tokens, and the cache holds " + std::to_string(capacity_) +
                             "; raise --context");
    const float uniform = std::uniform_real_distribution<float>()(random_);
    int64_t drawn = 0;
    while (!tokens.empty()) {
      const int64_t count = std::min(std::ssize(tokens), kLongestPiece);
      std::vector<ingot::Tensor> arguments{{DType::I64, {1, count}, tokens.data(), nullptr},
                                           {DType::I64, {}, &filled_, nullptr},
                                           {DType::F32, {}, &uniform, nullptr}};
      arguments.insert(arguments.end(), caches_.begin(), caches_.end());
      drawn = model_(std::move(arguments))[0].elements<int64_t>()[0];
      filled_ += count;
      tokens = tokens.subspan(count);
    }
    return drawn;
  }

  int64_t room() const { return capacity_ - filled_; }
  void forget() { filled_ = 0; }
  const nn::Model& model() const { return model_; }

 private:
  static constexpr size_t kFirstCache = 3;
  /// A piece's temporaries stay in the CPU's cache, and it scores no keys far past its own.
  static constexpr int64_t kLongestPiece = 132;

  static nn::Trace trace(const Llama& llama, const Config& config, const Sampling& sampling) {
    std::vector<nn::Argument> arguments{{"tokens", {DType::I64, {{"b", 1}, {"s", "count"}}}},
                                        {"filled", DType::I64},
                                        {"uniform", DType::F32}};
    const nn::Shape cache(
        DType::F32,
        {{"b", 1}, {"h", config.shared_heads}, {"s", "capacity"}, {"hd", config.head_size}});
    arguments.insert(arguments.end(), 2 * llama.layers.size(), cache);

    const auto step = [&](const nn::Arrays& given) {
      const nn::Size filled = to_size(given[1]);
      std::vector<Cache> caches;
      for (size_t i = kFirstCache; i < given.size(); i += 2)
        caches.push_back({given[i], given[i + 1], filled});
      const Array x = llama.read(given[0], caches);
      return sample(llama.logits(slice(x, "s", x["s"] - 1, 1)), given[2], sampling.temperature,
                    sampling.top);
    };
    return {step, arguments};
  }

  int64_t capacity_;
  int64_t filled_ = 0;
  std::mt19937 random_;
  nn::Model model_;
  std::vector<ingot::Tensor> caches_;
};

}  // namespace llama
