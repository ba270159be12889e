#include "schedule/registers.hpp"

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"

namespace ingot::schedule {

using loops::Register;
using loops::Registers;

namespace {

Register add_product(Register x, Register y, Register sum) {
  return x.dtype() == sum.dtype() ? fma(x, y, sum) : x.builder().dot(x, y, sum);
}

}  // namespace

RegisterTile::RegisterTile(int rows, int vectors, const std::function<Register(int, int)>& initial)
    : rows_(rows), vectors_(vectors), sums_(transformed(sequence(0, rows * vectors), [&](int i) {
        return loops::Variable(initial(i / vectors, i % vectors));
      })) {}

void RegisterTile::multiply_add(const std::function<Register(int)>& lhs,
                                const std::function<Register(int)>& rhs) const {
  const Registers panel = transformed(sequence(0, vectors_), rhs);
  for (int row = 0; row < rows_; ++row) {
    const Register x = lhs(row);
    for (int v = 0; v < vectors_; ++v) {
      set(row, v, add_product(x, panel[v], get(row, v)));
    }
  }
}

void RegisterTile::multiply_add_paired(const std::function<Register(int, int)>& lhs,
                                       const std::function<Register(int, int)>& rhs) const {
  const auto triple = [](const auto& operand, int which) {
    return transformed(sequence(0, 3), std::bind_front(operand, which));
  };
  const auto panel = transformed(sequence(0, vectors_), [&](int v) { return triple(rhs, v); });
  for (int row = 0; row < rows_; ++row) {
    const Registers l = triple(lhs, row);
    // Each sum gives the adders as much work as the multipliers, so neither waits for the other.
    for (int v = 0; const Registers& r : panel) {
      const Register first = l[0] + r[1];
      const Register second = l[1] + r[0];
      set(row, v, add_product(first, second, add_product(l[2], r[2], get(row, v))));
      ++v;
    }
  }
}

Registers transposed(Registers rows) {
  const int lanes = rows.size();
  loops::Builder& b = rows[0].builder();
  // Each round swaps the two blocks off the diagonal of every square of twice their size.
  for (int block = 1; block < lanes; block *= 2) {
    const auto upper =
        transformed(sequence(0, lanes), [&](int i) { return i & block ? lanes + i - block : i; });
    const auto lower = transformed(upper, [&](int i) { return i + block; });
    for (int row = 0; row < lanes; ++row) {
      if (row & block) continue;
      const Register first = rows[row];
      rows[row] = b.shuffle(first, rows[row + block], upper);
      rows[row + block] = b.shuffle(first, rows[row + block], lower);
    }
  }
  return rows;
}

Registers fold_lanes(Registers vectors, int lanes,
                     const std::function<Registers(const Registers&, const Registers&)>& merge) {
  loops::Builder& b = vectors[0].builder();
  for (int half = lanes / 2; half >= 1; half /= 2) {
    const auto lanes_from = [&](int first) {
      return transformed(vectors, [&](Register x) {
        return b.shuffle(b.broadcast(x, 2 * half), sequence(first, first + half));
      });
    };
    const Registers low = lanes_from(0);
    vectors = merge(low, lanes_from(half));
  }
  return vectors;
}

loops::Register widen_stored(loops::Register held, DType type, const Core& core) {
  if (type == DType::F16 && core.widens_float16 && !held.known())
    return cast(bitcast(held, type), DType::F32);
  return loops::lower(ScalarOp::Cast, DType::F32, std::array{type}, {held}, core.is_gpu());
}

}  // namespace ingot::schedule
