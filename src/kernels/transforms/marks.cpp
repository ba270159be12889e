#include "kernels/transforms/marks.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/nests/find.hpp"
#include "kernels/transforms/dependences.hpp"
#include "kernels/transforms/refusal.hpp"

namespace ingot::kernels {
namespace {

/// Of one statement, which bounds the time that a compile takes.
constexpr int64_t kMostCopies = 256;

class MarkChecker {
 public:
  explicit MarkChecker(const Definition& kernel) : kernel_(kernel), dependences_(kernel) {}

  void check(const Statement& loop) const {
    if (loop.kind == Statement::Kind::Parallel && loop.handling.needs_proof) check_parallel(loop);
    if (loop.handling.is_vectorized) check_vectors(loop);
    if (loop.handling.copies > 0) check_copies(loop);
  }

 private:
  static bool holds_parallel(const Statement& loop) {
    return any_statement(loop.body,
                         [](const Statement& x) { return x.kind == Statement::Kind::Parallel; });
  }

  void check_independent(const Statement& loop) const {
    const Direction direction = Direction::Earlier;
    if (const auto conflict = dependences_.conflict({&loop}, {&direction, 1}))
      throw RefusedRequest(loop, *conflict);
  }

  void check_parallel(const Statement& loop) const {
    check_independent(loop);
    const Enclosing& enclosing = dependences_.of(loop).enclosing;
    if (holds_parallel(loop) ||
        contains(transformed(enclosing, std::mem_fn(&Statement::kind)), Statement::Kind::Parallel))
      throw RefusedRequest(loop, "another loop of this nest is parallel already");
    const auto is_over_size = [&](const Statement* x) {
      return x->kind == Statement::Kind::For && dependences_.of(*x).count &&
             provably_le(*dependences_.of(*x).count, kMaxDim + 1);
    };
    if (!dependences_.of(loop).count || !std::ranges::all_of(enclosing, is_over_size))
      throw RefusedRequest(loop,
                           "its count must depend only on sizes, and all that is around it must be "
                           "loops over sizes");
  }

  void check_vectors(const Statement& loop) const {
    for (const int number : carried_by(loop)) {
      if (!reduction_of(number, loop))
        throw RefusedRequest(loop, fmt::format("an iteration leaves the variable {} to the next",
                                               quote(kernel_.variables[number].name)));
    }
    check_independent(loop);
    for_each_statement(loop.body, [&](const Statement& x) {
      if (x.kind == Statement::Kind::Clear)
        throw RefusedRequest(loop, "a buffer is made inside it");
      if (x.kind == Statement::Kind::Parallel || x.handling.is_vectorized)
        throw RefusedRequest(loop, "a loop inside it is parallel, or runs as vectors");
      if (x.is_loop() && !is_alike_in_lanes(x, loop))
        throw RefusedRequest(loop, "a loop inside it may run more often in one lane than another");
    });
  }

  bool is_alike_in_lanes(const Statement& inner, const Statement& loop) const {
    const VariableSet changing = assigned_in({&loop, 1});
    const auto is_fixed = [&](const Statement& x) {
      return !any_expression(x.expressions[0], [&](const Expression& y) {
        return y.kind == Expression::Kind::Variable && changing.contains(y.number);
      });
    };
    const auto& [enclosing, counter, count, most] = dependences_.of(inner);
    return inner.kind == Statement::Kind::For &&
           (is_fixed(inner) || (count && !depends_on(*count, dependences_.of(loop).counter))) &&
           std::all_of(std::ranges::find(enclosing, &loop), enclosing.end(),
                       [&](const Statement* x) { return x->is_loop() || is_fixed(*x); });
  }

  void check_copies(const Statement& loop) const {
    if (holds_parallel(loop)) throw RefusedRequest(loop, "a loop inside it is parallel");
    int64_t copies = loop.handling.copies;
    for (const Statement* outer : dependences_.of(loop).enclosing)
      copies = std::min(copies * std::max<int64_t>(outer->handling.copies, 1), kMostCopies + 1);
    if (copies > kMostCopies)
      throw RefusedRequest(loop, fmt::format("that makes more than {} copies", kMostCopies));
  }

  const Definition& kernel_;
  const Dependences dependences_;
};

void check_fused(const Definition& kernel) {
  if (!any_statement(kernel.body, [](const Statement& x) { return x.handling.is_fused; })) return;
  std::set<const Statement*> raised;
  for (const Nests& nests : find_nests(kernel, kernel.dims))
    for_each_statement(nests.statements, [&](const Statement& x) { raised.insert(&x); });
  for_each_statement(kernel.body, [&](const Statement& x) {
    if (!x.handling.is_fused || raised.contains(&x)) return;
    throw RefusedRequest(
        x, any_statement({&x, 1}, [](const Statement& y) { return y.handling.runs_as_loop; })
               ? "a nest that is fused takes no other request"
               : "its iterations may depend on each other, or its counts, indices or checks on "
                 "data");
  });
}

}  // namespace

void check_marks(const Definition& kernel) {
  const MarkChecker checker(kernel);
  for_each_statement(kernel.body, [&](const Statement& x) { checker.check(x); });
  check_fused(kernel);
}

}  // namespace ingot::kernels
