#include "emit/c/static_memory.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "loops/memory_plan.hpp"

namespace ingot::emit::c {
namespace {

int64_t most_bytes(const Sym& bytes) {
  constexpr int64_t kAlignment = 8;
  const int64_t most = range(bytes).high;
  if (most >= INT32_MAX - kAlignment) {
    if (bytes.is_constant()) fail("the model needs more memory than a microcontroller can address");
    fail("a size in the model depends on its data, and firmware has no heap for that");
  }
  return loops::aligned_size(most, kAlignment).constant_term();
}

}  // namespace

std::array<int64_t, 2> in_turns(const Sym& number) {
  return {evaluate(number, [](const Atom&) { return 0; }),
          evaluate(number, [](const Atom&) { return 1; })};
}

StaticMemory::StaticMemory(const loops::Program& program)
    : state_bytes(most_bytes(program.state_bytes)) {
  std::vector<int64_t> capacities(program.arena_count);
  int recalled = -1;
  for_each_statement(program.run.body, [&](const loops::Statement& statement) {
    std::visit(Overloaded{[&](const loops::Reserve& s) {
                            for (const int64_t arena : in_turns(s.arena))
                              capacities[arena] = std::max(capacities[arena], most_bytes(s.bytes));
                          },
                          [&](const loops::ReserveScratch& s) {
                            scratch_bytes = std::max(scratch_bytes, most_bytes(s.bytes));
                          },
                          [&](const loops::Recall& s) { recalled = s.arena; }, [](const auto&) {}},
               statement.action);
  });
  total_bytes = state_bytes + scratch_bytes;
  for (const int64_t capacity : capacities) {
    arena_offsets.push_back(arena_offsets.size() == recalled ? 0 : total_bytes);
    total_bytes = most_bytes(total_bytes + capacity);
  }
}

}  // namespace ingot::emit::c
