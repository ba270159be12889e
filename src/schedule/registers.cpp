#include "schedule/registers.hpp"

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"

namespace ingot::schedule {

using loops::Register;
using loops::Registers;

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
      const Register sum = get(row, v);
      sums_[row * vectors_ + v].set(x.dtype() == sum.dtype() ? fma(x, panel[v], sum)
                                                             : x.builder().dot(x, panel[v], sum));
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
