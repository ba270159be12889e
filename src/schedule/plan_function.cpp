#include "schedule/plan_function.hpp"

#include <unordered_set>

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "loops/builder.hpp"

namespace ingot::schedule {
namespace {

using loops::Builder;
using loops::Register;

bool is_bounded(Interval bounds) { return bounds.low != INT64_MIN && bounds.high != INT64_MAX; }

/// An upper bound on |x|, in float64, where it can't overflow.
Register magnitude(Builder& b, const Sym& x) {
  const auto number = [&](int64_t value) { return b.literal({DType::F64, value}); };
  if (is_bounded(range(x))) return abs(cast(b.evaluate(x), DType::F64));
  Register sum = abs(number(x.constant_term()));
  for (const Term& term : x.terms()) {
    Register product = abs(number(term.coefficient));
    for (const AtomRef& atom : term.factors) {
      product = product * (is_bounded(atom->range)
                               ? magnitude(b, Sym(atom))
                               : maximum(magnitude(b, atom->a), magnitude(b, atom->b)));
    }
    sum = sum + product;
  }
  return sum;
}

}  // namespace

void build_plan_function(const Graph& graph, std::span<const Sym> scratch_bytes,
                         loops::Program& program) {
  Builder b(program.plan);
  const auto require = [&](Register condition, std::string message) {
    program.messages.push_back(std::move(message));
    b.check(condition, program.messages.size());
  };

  // These come first: once they hold, no other size can overflow.
  std::unordered_set<Sym> checked;
  for (const Node& node : graph.nodes()) {
    const Shape& shape = node.types[0].shape;
    if (range(product(shape)).high <= kMaxElements || !checked.insert(product(shape)).second)
      continue;
    Register elements = b.literal({DType::F64, 1});
    for (const Sym& size : shape) elements = elements * maximum(magnitude(b, size), 1);
    require(less_equal(elements, kMaxElements),
            fmt::format("{}the shape {} has more than 2^40 elements",
                        node.origin ? node.origin->str() + ": " : "", shape_text(shape)));
  }
  for (const Requirement& requirement : graph.requirements()) {
    require(b.test(requirement.non_negative), requirement.message);
  }

  Register scratch = b.evaluate(0);
  checked.clear();
  for (const Sym& bytes : scratch_bytes) {
    if (checked.insert(bytes).second) scratch = maximum(scratch, b.evaluate(bytes));
  }
  loops::Registers sizes{b.evaluate(program.arena_bytes), scratch};
  for (const auto& output : program.outputs) {
    for (const Sym& size : output.type.shape) sizes.push_back(b.evaluate(size));
  }
  const loops::BufferId result = b.add_buffer({loops::Buffer::Space::Argument, DType::I64, 0});
  for (int slot = 0; const Register& size : sizes) b.store({result, slot++}, size);
}

}  // namespace ingot::schedule
