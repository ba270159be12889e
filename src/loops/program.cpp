#include "loops/program.hpp"

#include "base/vectors.hpp"

namespace ingot::loops {

Program alias_of(const Program& program, int position) {
  Program alias = program;
  alias.shares_with = position;
  alias.kernels.clear();
  alias.weights.clear();
  alias.weight_bytes = 0;
  return alias;
}

int64_t weight_offset(const Programs& programs, size_t position) {
  if (position < programs.size()) position = programs[position].shares_with.value_or(position);
  int64_t offset = 0;
  for (size_t i = 0; i < position; ++i) offset += programs[i].weight_bytes;
  return offset;
}

int kernel_offset(const Programs& programs, size_t position) {
  int offset = 0;
  for (size_t i = 0; i < position; ++i) offset += programs[i].kernels.size();
  return offset;
}

std::vector<int64_t> shared_offsets(const Function& kernel) {
  // The hardware finds a Tile's pattern of 8 lines from the bits of its addresses.
  constexpr int64_t kPatternBytes = 8 * Tile::kBytes;
  std::vector<int64_t> offsets;
  int64_t end = 0;
  for (const Buffer& buffer : kernel.buffers) {
    const int64_t bytes = buffer.space == Buffer::Space::Shared
                              ? buffer.place.constant_term() * size_of(buffer.dtype)
                              : 0;
    const int64_t alignment = bytes > 0 && bytes % kPatternBytes == 0 ? kPatternBytes : kChunkBytes;
    offsets.push_back((end + alignment - 1) / alignment * alignment);
    end = offsets.back() + bytes;
  }
  offsets.push_back((end + kChunkBytes - 1) / kChunkBytes * kChunkBytes);
  return offsets;
}

bool has_kernels_that_can_fail(const Programs& programs) {
  bool can_fail = false;
  for (const Program& program : programs) {
    for (const Function& kernel : program.kernels) {
      for_each_statement(kernel.body, [&](const Statement& x) {
        can_fail |= std::holds_alternative<Check>(x.action);
      });
    }
  }
  return can_fail;
}

std::vector<std::shared_ptr<const LinkedCode>> linked_code(const Programs& programs) {
  std::vector<std::shared_ptr<const LinkedCode>> all;
  for (const Program& program : programs) {
    for (const auto& code : program.linked) {
      if (std::ranges::none_of(all, [&](const auto& x) { return x->symbol == code->symbol; }))
        all.push_back(code);
    }
  }
  return all;
}

}  // namespace ingot::loops
