// One request, from its prompt to its last token.
#pragma once

#include "generate/page_pool.hpp"
#include "generate/prompt_lookup.hpp"

namespace ingot::generate {

class Sequence {
 public:
  Sequence(int64_t id, Request request, int64_t context);

  int64_t id() const { return id_; }
  bool is_finished() const { return finish_ != Finish::NotYet; }
  /// The prompt, and the tokens so far.
  std::span<const Token> text() const { return text_; }
  int64_t prompt_size() const { return prompt_size_; }
  /// It may still generate so many.
  int64_t room() const { return end_ - std::ssize(text_); }
  /// The first position whose logits it has yet to see.
  int64_t first_wanted() const { return reported_ > 0 ? reported_ - 1 : 0; }

  /// Takes those logits, and adds the events that follow from them.
  void advance(std::span<float> logits, std::vector<Event>& events);

  PageTable table;
  /// So many tokens of the text are in the KV cache.
  int64_t computed = 0;
  /// So many were there when it first ran.
  std::optional<int64_t> reused;
  PromptLookup lookup;

 private:
  Event& report(std::vector<Event>& events);

  int64_t id_;
  Request request_;
  Tokens text_;
  int64_t prompt_size_;
  int64_t end_;
  /// So many tokens of the text have had their events, or need none.
  int64_t reported_;
  Finish finish_ = Finish::NotYet;
};

}  // namespace ingot::generate
