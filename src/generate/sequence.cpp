#include "generate/sequence.hpp"

#include <random>

#include "base/vectors.hpp"
#include "generate/sampler.hpp"

namespace ingot::generate {

Sequence::Sequence(int64_t id, Request request, int64_t context)
    : id_(id),
      request_(std::move(request)),
      text_(std::move(request_.prompt)),
      prompt_size_(text_.size()),
      end_(prompt_size_ + std::min(request_.max_tokens, context - prompt_size_)),
      reported_(request_.echoes ? 0 : prompt_size_) {
  std::random_device entropy;
  if (!request_.sampling.seed) request_.sampling.seed = uint64_t{entropy()} << 32 | entropy();
}

Event& Sequence::report(std::vector<Event>& events) {
  const bool is_of_prompt = reported_ < prompt_size_;
  const Token token = text_[reported_++];
  if (reported_ == end_) finish_ = Finish::Length;
  if (!is_of_prompt && contains(request_.end_tokens, token)) finish_ = Finish::EndToken;
  return events.emplace_back(Event{.request = id_,
                                   .token = token,
                                   .is_of_prompt = is_of_prompt,
                                   .finish = finish_,
                                   .reused_tokens = reused.value_or(0)});
}

void Sequence::advance(std::span<float> logits, std::vector<Event>& events) {
  if (reported_ == 0) report(events);
  if (is_finished()) return;
  if (!are_usable(logits)) {
    finish_ = Finish::NotFinite;
    events.push_back({.request = id_, .finish = finish_});
    return;
  }
  const auto chances = request_.logprobs ? std::optional(LogProbabilities(logits)) : std::nullopt;
  if (reported_ == std::ssize(text_))
    text_.push_back(sample(logits, request_.sampling, text_, prompt_size_));
  Event& event = report(events);
  if (!chances) return;
  event.logprob = chances->of(event.token);
  event.likeliest = chances->likeliest(*request_.logprobs);
}

}  // namespace ingot::generate
