#include "generate/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <unordered_map>

#include "base/check.hpp"

namespace ingot::generate {
namespace {

/// A token whose logit is so far below the largest has a 2e-9 of its chance, and is left out.
constexpr float kNegligibleLogit = -20;

struct Candidate {
  Token token;
  float weight;
};

bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
}

double total_weight(const std::vector<Candidate>& all) {
  return std::accumulate(all.begin(), all.end(), 0.0,
                         [](double sum, const Candidate& x) { return sum + x.weight; });
}

/// Independent lanes let the compiler use vectors.
float largest_of(std::span<const float> all) {
  std::array<float, 16> lanes;
  lanes.fill(-HUGE_VALF);
  for (; all.size() >= lanes.size(); all = all.subspan(lanes.size())) {
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::max(lanes[i], all[i]);
  }
  for (const float x : all) lanes[0] = std::max(lanes[0], x);
  return std::ranges::max(lanes);
}

void penalize(std::span<float> logits, const Sampling& sampling, std::span<const Token> text,
              size_t prompt_size) {
  for (const auto& [token, bias] : sampling.logit_bias) logits[token] += bias;
  const float repetition = sampling.repetition_penalty;
  if (repetition == 1 && sampling.presence_penalty == 0 && sampling.frequency_penalty == 0) return;
  std::unordered_map<Token, int> generated;
  for (size_t i = 0; i < text.size(); ++i) generated[text[i]] += i >= prompt_size;
  for (const auto& [token, count] : generated) {
    float& x = logits[token];
    x = x > 0 ? x / repetition : x * repetition;
    if (count > 0) x -= sampling.presence_penalty + count * sampling.frequency_penalty;
  }
}

void keep_nucleus(std::vector<Candidate>& all, double share) {
  const double total = total_weight(all);
  // All that are lighter than this add up to less than what is cut, so they need no sorting.
  const double least = (1 - share) * total / all.size();
  std::erase_if(all, [&](const Candidate& x) { return x.weight < least && x.weight < 1; });
  std::ranges::sort(all, is_likelier);
  size_t kept = 0;
  for (double sum = 0; kept < all.size() && (kept == 0 || sum < share * total);)
    sum += all[kept++].weight;
  all.resize(kept);
}

double uniform_draw(uint64_t seed, uint32_t number) {
  std::seed_seq mixer{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32), number};
  std::array<uint32_t, 2> words;
  mixer.generate(words.begin(), words.end());
  return std::ldexp(uint64_t{words[0]} << 21 | words[1] >> 11, -53);
}

}  // namespace

void check_sampling(const Sampling& sampling, int64_t vocabulary_size) {
  const auto check = [](std::string_view name, double x, double low, double high) {
    if (!(x >= low && x <= high)) fail("{} must be from {} to {}, and is {:g}", name, low, high, x);
  };
  check("temperature", sampling.temperature, 0, 100);
  check("top_k", sampling.top_k, 0, INT32_MAX);
  check("top_p", sampling.top_p, 0, 1);
  check("min_p", sampling.min_p, 0, 1);
  check("repetition_penalty", sampling.repetition_penalty, 0.125, 8);
  check("presence_penalty", sampling.presence_penalty, -2, 2);
  check("frequency_penalty", sampling.frequency_penalty, -2, 2);
  for (const auto& [token, bias] : sampling.logit_bias) {
    check("a token of logit_bias", token, 0, vocabulary_size - 1);
    check("a logit_bias", bias, -100, 100);
  }
}

Token sample(std::span<float> logits, const Sampling& sampling, std::span<const Token> text,
             size_t prompt_size) {
  penalize(logits, sampling, text, prompt_size);
  const float largest = largest_of(logits);
  if (sampling.temperature == 0 || !std::isfinite(largest))
    return std::ranges::find(logits, largest) - logits.begin();

  const float least = kNegligibleLogit * sampling.temperature;
  std::vector<Candidate> all;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const float x = logits[token] - largest;
    if (x >= least) all.push_back({token, std::exp(x / sampling.temperature)});
  }
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(all)) {
    std::ranges::partial_sort(all, all.begin() + sampling.top_k, is_likelier);
    all.resize(sampling.top_k);
  }
  if (sampling.top_p < 1) keep_nucleus(all, sampling.top_p);
  std::erase_if(all, [&](const Candidate& x) { return x.weight < sampling.min_p; });

  double left = uniform_draw(sampling.seed.value(), text.size() - prompt_size) * total_weight(all);
  for (const Candidate& x : all) {
    left -= x.weight;
    if (left < 0) return x.token;
  }
  return all.back().token;
}

bool are_usable(std::span<const float> logits) {
  int finite = 0;
  int hidden = 0;
  for (const float x : logits) {
    finite += std::abs(x) < HUGE_VALF;
    hidden += x == -HUGE_VALF;
  }
  return finite > 0 && finite + hidden == std::ssize(logits);
}

LogProbabilities::LogProbabilities(std::span<const float> logits)
    : logits_(logits.begin(), logits.end()) {
  const float largest = largest_of(logits);
  double total = 0;
  for (const float x : logits) total += x - largest < kNegligibleLogit ? 0 : std::exp(x - largest);
  offset_ = largest + std::log(total);
}

std::vector<std::pair<Token, float>> LogProbabilities::likeliest(size_t count) const {
  std::vector<Candidate> best;
  for (Token token = 0; count > 0 && token < std::ssize(logits_); ++token) {
    const Candidate own{token, logits_[token]};
    if (best.size() == count && !is_likelier(own, best.back())) continue;
    best.insert(std::ranges::upper_bound(best, own, is_likelier), own);
    if (best.size() > count) best.pop_back();
  }
  std::vector<std::pair<Token, float>> all;
  for (const Candidate& x : best) all.emplace_back(x.token, of(x.token));
  return all;
}

}  // namespace ingot::generate
