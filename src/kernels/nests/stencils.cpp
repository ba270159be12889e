#include "kernels/nests/stencils.hpp"

#include <algorithm>

#include "kernels/dataflow.hpp"
#include "kernels/transforms/dependences.hpp"

namespace ingot::kernels {
namespace {

constexpr int64_t kMostTaps = 25;

/// How often the innermost statement runs, or a number above the most.
int64_t taps_of(const Dependences& dependences, const Statement& x) {
  int64_t inner = 1;
  for (const Statement& y : x.body) inner = std::max(inner, taps_of(dependences, y));
  if (!x.is_loop()) return inner;
  const int64_t count = dependences.of(x).most.constant().value_or(kMostTaps + 1);
  return std::min(std::clamp<int64_t>(count, 0, kMostTaps + 1) * inner, kMostTaps + 1);
}

/// Whether only the last axis of each buffer follows the counter, in steps of 1.
bool runs_along_rows(const Dependences& dependences, const Statement& loop) {
  const auto strays = [&](std::span<const Expression> index) {
    return std::ranges::any_of(index, [&](const Expression& x) {
      const std::optional<Sym>& position = dependences.value_of(x);
      const auto step = position ? slope(*position, dependences.of(loop).counter) : std::nullopt;
      return step != 0 && (step != 1 || &x != &index.back());
    });
  };
  return !any_statement(loop.body, [&](const Statement& x) {
    const std::span all(x.expressions);
    return (x.kind == Statement::Kind::Store && strays(all.first(all.size() - 1))) ||
           std::ranges::any_of(all, [&](const Expression& y) {
             return any_expression(y, [&](const Expression& z) {
               return z.kind == Expression::Kind::Choose ||
                      (z.kind == Expression::Kind::Load && strays(z.operands));
             });
           });
  });
}

}  // namespace

bool are_small_stencils(const Definition& kernel, std::span<const Statement> statements) {
  const Dependences dependences(kernel);
  const auto is_long = [&](const Statement& x) { return taps_of(dependences, x) > kMostTaps; };
  return any_statement(statements, is_long) && !any_statement(statements, [&](const Statement& x) {
           if (x.kind == Statement::Kind::If) return true;
           if (!is_long(x)) return false;
           const Direction direction = Direction::Earlier;
           return !carried_by(x).empty() || dependences.conflict({&x}, {&direction, 1}) ||
                  (!any_statement(x.body, is_long) && !runs_along_rows(dependences, x));
         });
}

}  // namespace ingot::kernels
