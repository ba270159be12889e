#include "kernels/transforms/arrange.hpp"

#include <fmt/ranges.h>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/transforms/inline.hpp"
#include "kernels/transforms/marks.hpp"
#include "kernels/transforms/refusal.hpp"
#include "kernels/transforms/reshape.hpp"

namespace ingot::kernels {
namespace {

using LoopTest = std::function<bool(const Statement&)>;

/// Visits the loops that pass the test, but none within those.
void for_each_outermost(Statements& block, const LoopTest& passes,
                        const std::function<void(Statement&)>& visit) {
  for (Statement& x : block) {
    if (x.is_loop() && passes(x)) {
      visit(x);
    } else {
      for_each_outermost(x.body, passes, visit);
      for_each_outermost(x.otherwise, passes, visit);
    }
  }
}

/// Inner ones come first.
void for_each_loop(Statements& block, const LoopTest& passes,
                   const std::function<void(Statement&)>& visit) {
  for_each_outermost(block, passes, [&](Statement& loop) {
    for_each_loop(loop.body, passes, visit);
    visit(loop);
  });
}

void number_loops(Statements& block, const std::vector<int>& outer) {
  int count = 0;
  for_each_outermost(block, &Statement::is_loop, [&](Statement& loop) {
    loop.handling.position = joined(outer, std::vector{count++});
    number_loops(loop.body, loop.handling.position);
  });
}

class Arranger {
 public:
  Arranger(Definition& kernel, const Request& request) : kernel_(kernel), request_(request) {}

  void run() {
    if (request_.kind == Request::Kind::Inline) {
      for (const std::string& name : request_.names) inline_buffers(name);
    } else {
      check_names();
      for_each_loop(kernel_.body, named(request_.names), [&](Statement& loop) { mark(loop); });
    }
    if (request_.kind == Request::Kind::Tile) tile();
    if (request_.kind == Request::Kind::Reorder) reorder();
    find_live_variables(kernel_);
    check_marks(kernel_);
  }

 private:
  LoopTest named(const std::vector<std::string>& names) const {
    return [this, names](const Statement& x) {
      return x.is_loop() && part(x.handling.position, 0, request_.nest.size()) == request_.nest &&
             (names.empty() || contains(names, x.handling.name));
    };
  }

  int rank_of(const Statement& loop) const {
    return std::ranges::find(request_.names, loop.handling.name) - request_.names.begin();
  }

  void check_names() const {
    std::vector<std::string> known;
    for_each_statement(kernel_.body, [&](const Statement& x) {
      if (named({})(x) && !x.handling.name.empty() && !contains(known, quote(x.handling.name)))
        known.push_back(quote(x.handling.name));
    });
    const std::string start =
        fmt::format("kernel {}: can't {}", quote(kernel_.name), request_.text);
    if (!request_.nest.empty() && !any_statement(kernel_.body, named({})))
      fail("{}: it has no nest({}); the first is nest(0)", start, fmt::join(request_.nest, ", "));
    for (const std::string& name : request_.names) {
      if (name.empty() || !any_statement(kernel_.body, named({name})))
        fail("{}: no loop is over {}{}{}", start, quote(name),
             known.empty() ? "" : "; they are over ", fmt::join(known, ", "));
    }
  }

  void mark(Statement& loop) const {
    using enum Request::Kind;
    if (loop.kind == Statement::Kind::While && !request_.names.empty())
      throw RefusedRequest(loop, "`break` or `return` may leave the loop");
    Handling& handling = loop.handling;
    (request_.kind == Fuse ? handling.is_fused : handling.runs_as_loop) = true;
    if (request_.kind == Unroll) handling.copies = request_.amounts[rank_of(loop)];
    if (request_.kind == Vectorize) handling.is_vectorized = true;
    if (request_.kind == Parallel && loop.kind != Statement::Kind::Parallel) {
      loop.kind = Statement::Kind::Parallel;
      handling.needs_proof = true;
    }
  }

  void inline_buffers(const std::string& name) {
    std::vector<int> found = sequence(kernel_.argument_count, kernel_.buffers.size());
    std::erase_if(
        found, [&](int i) { return kernel_.buffers[i].name != name || kernel_.buffers[i].table; });
    if (found.empty()) throw RefusedRequest({}, "it has no local buffer " + quote(name));
    for (const int buffer : found) inline_buffer(kernel_, buffer);
  }

  void tile() {
    const auto outer_names = transformed(request_.names, [&](const std::string& name) {
      std::string outer = name + "_outer";
      for (int count = 2; any_statement(kernel_.body, named({outer})); ++count)
        outer = fmt::format("{}_outer{}", name, count);
      return outer;
    });
    for_each_loop(kernel_.body, named(request_.names), [&](Statement& loop) {
      split_loop(kernel_, loop, request_.amounts[rank_of(loop)], outer_names[rank_of(loop)]);
    });
    find_live_variables(kernel_);
    const LoopTest is_outer = named(outer_names);
    permute(is_outer, [&](Enclosing& order) {
      std::ranges::stable_partition(order, [&](const Statement* x) { return is_outer(*x); });
    });
  }

  /// The named loops take each other's places, and those between them stay.
  void reorder() {
    const LoopTest is_named = named(request_.names);
    const auto stays = [&](const Statement* x) { return !is_named(*x); };
    if (!any_statement(kernel_.body, [&](const Statement& x) {
          return is_named(x) && any_statement(x.body, is_named);
        }))
      fail("kernel {}: can't {}: none of these loops is inside another", quote(kernel_.name),
           request_.text);
    permute(is_named, [&](Enclosing& order) {
      Enclosing moving = order;
      std::erase_if(moving, stays);
      std::ranges::stable_sort(moving, {}, [&](const Statement* x) { return rank_of(*x); });
      for (size_t next = 0; const Statement*& x : order) x = stays(x) ? x : moving[next++];
    });
  }

  void permute(const LoopTest& is_wanted, const std::function<void(Enclosing&)>& sort) {
    const Dependences dependences(kernel_);
    for_each_outermost(kernel_.body, is_wanted, [&](Statement& loop) {
      const Enclosing band = band_from(loop, is_wanted);
      Enclosing order = band;
      sort(order);
      permute_loops(kernel_, dependences, loop, band, order);
    });
  }

  Definition& kernel_;
  const Request& request_;
};

}  // namespace

Definition arrange(Definition kernel, std::span<const Request> requests) {
  number_loops(kernel.body, {});
  for (const Request& request : requests) {
    try {
      Arranger(kernel, request).run();
    } catch (const RefusedRequest& refusal) {
      fail("{}: can't {}: {}",
           refusal.place.empty() ? "kernel " + quote(kernel.name) : refusal.place, request.text,
           refusal.reason);
    }
  }
  return kernel;
}

}  // namespace ingot::kernels
