// Continuous batching: each step takes the next token of every running request, and fills up with
// pieces of prompts.
#include <list>

#include "base/vectors.hpp"
#include "generate/network.hpp"
#include "generate/sampler.hpp"
#include "generate/sequence.hpp"

namespace ingot::generate {
namespace {

/// A step's temporaries stay in the CPU's cache.
constexpr int64_t kTokensInStep = 264;
/// Requests that are decoding wait for no more than so many tokens of others' prompts.
constexpr int64_t kPromptTokensBesideDecoding = 96;
/// With more requests, a step has no time to spare for guesses.
constexpr size_t kMostThatSpeculate = 2;
constexpr int kMostLogprobs = 100;

/// A sequence's part of a batch.
struct Piece {
  Sequence* sequence;
  /// Of its text.
  int64_t count;
  Tokens guesses;
};

void check_tokens(const Tokens& tokens, int64_t context, int64_t vocabulary_size) {
  if (tokens.empty()) fail("the prompt is empty");
  if (std::ssize(tokens) > context)
    fail("the prompt has {} tokens, and the context holds {}", tokens.size(), context);
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary_size)
      fail("the token {} is outside the vocabulary of {}", token, vocabulary_size);
  }
}

}  // namespace

struct Engine::State {
  State(const Checkpoint& model, const EngineOptions& given)
      : options(given),
        context(model.architecture.context),
        network(model, given),
        pool(network.pages()) {}

  /// The youngest sequence waits again. What it has computed stays in the pool until that is
  /// needed.
  void preempt() {
    pool.release(running.back().table);
    waiting.splice(waiting.begin(), running, std::prev(running.end()));
    ++totals.preemptions;
  }

  /// The oldest always gets its page, since the pool holds a context.
  void make_room_for_next_tokens() {
    for (auto x = running.begin(); x != running.end();) {
      if (pool.grow(x->table, x->text().size())) {
        ++x;
        continue;
      }
      const bool is_youngest = &*x == &running.back();
      preempt();
      if (is_youngest) return;
    }
  }

  /// Starts the next sequence, if there is room for its text and a further page for each other.
  bool admit() {
    if (waiting.empty() || std::ssize(running) >= options.most_running) return false;
    Sequence& next = waiting.front();
    next.table = pool.find(next.text().first(next.first_wanted()));
    next.computed = next.table.pages.size() * kPageTokens;
    if (!pool.grow(next.table, next.text().size(), running.size())) {
      pool.release(next.table);
      return false;
    }
    if (!next.reused) {
      totals.prompt_tokens += next.prompt_size();
      totals.reused_tokens += next.reused.emplace(next.computed);
    }
    running.splice(running.end(), waiting, waiting.begin());
    return true;
  }

  Tokens guesses_for(Sequence& x) {
    if (!options.speculates || running.size() > kMostThatSpeculate || !waiting.empty()) return {};
    Tokens guesses = x.lookup.guess(x.text(), std::max<int64_t>(x.room() - 1, 0));
    return pool.grow(x.table, x.text().size() + guesses.size(), running.size()) ? guesses
                                                                                : Tokens();
  }

  std::vector<Piece> plan() {
    make_room_for_next_tokens();
    const auto pending = [](const Sequence& x) { return std::ssize(x.text()) - x.computed; };
    std::vector<Piece> pieces;
    for (Sequence& x : running) {
      if (pending(x) == 1) pieces.push_back({&x, 1, guesses_for(x)});
    }
    int64_t budget = pieces.empty() ? kTokensInStep : kPromptTokensBesideDecoding;
    const auto read = [&](Sequence& x) {
      pieces.push_back({&x, std::min(pending(x), budget)});
      budget -= pieces.back().count;
    };
    for (Sequence& x : running) {
      if (pending(x) > 1 && budget > 0) read(x);
    }
    // One that comes later may find more of its prefix.
    while (budget > 0 && admit()) read(running.back());
    return pieces;
  }

  /// `logits` has a row for each of the piece's tokens whose logits were wanted.
  void advance(const Piece& piece, std::span<float> logits, std::vector<Event>& events) {
    Sequence& x = *piece.sequence;
    const int64_t size = network.vocabulary_size();
    const int64_t guessed = piece.guesses.size();
    const size_t before = x.text().size();
    int64_t accepted = 0;
    for (int64_t left = std::ssize(logits) / size; left > 0 && !x.is_finished(); --left) {
      if (left <= guessed && piece.guesses[accepted] != x.text().back()) break;
      accepted += left <= guessed;
      x.advance(logits.last(left * size).first(size), events);
    }
    x.computed += piece.count + accepted;
    x.lookup.learn(guessed, accepted);
    pool.publish(x.table, x.text().first(x.computed));
    totals.generated_tokens += x.text().size() - before;
    totals.guessed_tokens += guessed;
    totals.accepted_guesses += accepted;
  }

  void remove_if(const std::function<bool(const Sequence&)>& is_over) {
    waiting.remove_if(is_over);
    running.remove_if([&](Sequence& x) {
      if (is_over(x)) pool.release(x.table);
      return is_over(x);
    });
  }

  EngineOptions options;
  int64_t context;
  Network network;
  PagePool pool;
  /// Both have the oldest first.
  std::list<Sequence> running;
  std::list<Sequence> waiting;
  int64_t requests = 0;
  Statistics totals;
};

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options) {
  if (options.most_running < 1) fail("at least one request must be able to run");
  const Checkpoint checkpoint = open_checkpoint(model, options.context);
  state_ = with_context([&] { return printable(model.string()); },
                        [&] { return std::make_unique<State>(checkpoint, options); });
}

Engine::~Engine() = default;

int64_t Engine::context() const { return state_->context; }
int64_t Engine::vocabulary_size() const { return state_->network.vocabulary_size(); }
size_t Engine::weight_bytes() const { return state_->network.packed_bytes(); }
bool Engine::is_idle() const { return state_->running.empty() && state_->waiting.empty(); }
void Engine::follow() { state_->network.follow(); }

void Engine::check(const Request& request) const {
  check_tokens(request.prompt, context(), vocabulary_size());
  check_sampling(request.sampling, vocabulary_size());
  if (request.max_tokens < (request.echoes ? 0 : 1)) fail("at least one token must be asked for");
  if (request.max_tokens > 0 && std::ssize(request.prompt) == context())
    fail("the prompt fills the whole context of {} tokens", context());
  if (const int count = request.logprobs.value_or(0); count < 0 || count > kMostLogprobs)
    fail("the log-probabilities of 0 to {} tokens can be given, and not of {}", kMostLogprobs,
         count);
}

int64_t Engine::add(Request request) {
  check(request);
  return state_->waiting.emplace_back(state_->requests++, std::move(request), context()).id();
}

void Engine::cancel(int64_t request) {
  state_->remove_if([&](const Sequence& x) { return x.id() == request; });
}

std::vector<Event> Engine::step() {
  const std::vector<Piece> pieces = state_->plan();
  if (pieces.empty()) return {};
  Batch batch;
  std::vector<size_t> rows{0};
  for (const auto& [x, count, guesses] : pieces) {
    const std::span<const Token> own = x->text().subspan(x->computed, count);
    batch.add(joined(Tokens(own.begin(), own.end()), guesses), x->computed, x->first_wanted(),
              x->table.pages);
    rows.push_back(batch.wanted.size());
  }
  const Tensor logits = state_->network.run(batch);
  ++state_->totals.steps;

  std::vector<Event> events;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const auto own = logits.elements<float>().first(rows[i + 1] * vocabulary_size());
    state_->advance(pieces[i], own.subspan(rows[i] * vocabulary_size()), events);
  }
  state_->remove_if(std::mem_fn(&Sequence::is_finished));
  return events;
}

Statistics Engine::statistics() const {
  Statistics now = state_->totals;
  now.running = state_->running.size();
  now.waiting = state_->waiting.size();
  now.cache_capacity = state_->pool.size() * kPageTokens;
  now.cache_in_use = now.cache_capacity - state_->pool.free() * kPageTokens;
  return now;
}

Tensor Engine::logits(const Tokens& tokens) {
  check_tokens(tokens, context(), vocabulary_size());
  if (!is_idle()) fail("the engine has requests that are not finished");
  const Tensor all(DType::F32, {std::ssize(tokens), vocabulary_size()});
  const std::shared_ptr<PageTable> table(new PageTable, [&](PageTable* x) {
    state_->pool.release(*x);
    delete x;
  });
  state_->pool.grow(*table, tokens.size());
  for (size_t first = 0; first < tokens.size(); first += kTokensInStep) {
    Batch batch;
    batch.add(part(tokens, first, first + kTokensInStep), first, 0, table->pages);
    std::ranges::copy(state_->network.run(batch).elements<float>(),
                      all.elements<float>().begin() + first * vocabulary_size());
  }
  return all;
}

}  // namespace ingot::generate
