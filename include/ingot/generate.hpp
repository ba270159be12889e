// Runs a language model for many requests at once, with tokens in and tokens out.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ingot/nn/platform.hpp"

namespace ingot::generate {

using Token = int32_t;
using Tokens = std::vector<Token>;

/// These act on the logits in this order.
struct Sampling {
  std::map<Token, float> logit_bias;
  /// Divides the positive logits of the tokens so far, those of the prompt too, and multiplies the
  /// negative ones.
  float repetition_penalty = 1;
  /// Subtracted for a token that has been generated: once, and for each time.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// Keeps so many of the likeliest tokens, unless it is 0.
  int top_k = 0;
  /// Keeps the fewest whose chances add up to this.
  float top_p = 1;
  /// Keeps those with at least this share of the likeliest's chance.
  float min_p = 0;
  /// Without one, it uses the system's entropy.
  std::optional<uint64_t> seed;
};

struct Request {
  Tokens prompt;
  /// It also ends when the context is full.
  int64_t max_tokens = INT64_MAX;
  /// It ends after giving one of these.
  Tokens end_tokens;
  Sampling sampling;
  /// If given, each event has its token's log-probability, and those of so many of the likeliest.
  /// They are the model's own, before any Sampling.
  std::optional<int> logprobs;
  /// The prompt's tokens get events too. Then `max_tokens` may be 0.
  bool echoes = false;
};

enum class Finish : uint8_t { NotYet, EndToken, Length, NotFinite };

/// A request's next token.
struct Event {
  int64_t request;
  Token token;
  bool is_of_prompt = false;
  /// Nothing foretells the prompt's first token, so it has none of either.
  std::optional<float> logprob;
  std::vector<std::pair<Token, float>> likeliest;
  /// With NotFinite, the logits held NaN or infinity, and the token means nothing.
  Finish finish = Finish::NotYet;
  /// So many of the prompt's tokens were in the KV cache already.
  int64_t reused_tokens = 0;
};

struct EngineOptions {
  /// With a mesh, the first process takes the requests, and the others call `follow`.
  nn::Platform platform{.options = {}};
  /// The most tokens of one request. 0 is as many as the model allows, up to 8,192.
  int64_t context = 0;
  /// The tokens that the KV cache holds for all requests together. 0 is four contexts if those fit
  /// in 1 GiB, and at least one.
  int64_t cache_tokens = 0;
  /// By default float32 if the weights are, and otherwise float16.
  std::optional<DType> cache_type;
  /// The KV cache takes all its memory at the start, rather than as it fills.
  bool reserves_cache = false;
  /// Further requests wait.
  int most_running = 64;
  /// Guesses the next tokens from earlier text, and checks several in one step. That changes none.
  bool speculates = true;
};

struct Statistics {
  int64_t running = 0;
  int64_t waiting = 0;
  /// In tokens. What only remembers a prefix is not in use.
  int64_t cache_in_use = 0;
  int64_t cache_capacity = 0;
  /// The rest are totals.
  int64_t steps = 0;
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t guessed_tokens = 0;
  int64_t accepted_guesses = 0;
  /// Requests that gave up their part of a full cache, and were read again later.
  int64_t preemptions = 0;
};

/// A request's tokens don't depend on the others, nor on what came before. One thread uses it at a
/// time.
class Engine {
 public:
  /// `model` is a GGUF file, or a folder with a config.json and safetensors.
  explicit Engine(const std::filesystem::path& model, const EngineOptions& options = {});
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  int64_t context() const;
  int64_t vocabulary_size() const;
  /// Of this process's matrices, which each step reads. The embedding's table stays in its file.
  size_t weight_bytes() const;

  /// Throws what `add` would. Any thread may call it at any time.
  void check(const Request& request) const;
  /// Returns the number that the request's events have.
  int64_t add(Request request);
  /// Does nothing to one that has finished.
  void cancel(int64_t request);
  bool is_idle() const;
  /// Runs the model once, for the next token of each running request and for pieces of prompts.
  std::vector<Event> step();
  Statistics statistics() const;

  /// float32 [tokens, vocabulary]: what follows each of some tokens. The engine must be idle.
  Tensor logits(const Tokens& tokens);

  /// Takes part in the first process's steps, until that one's engine is destroyed.
  void follow();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot::generate
