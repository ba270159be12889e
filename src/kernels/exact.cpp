#include "kernels/exact.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"

namespace ingot::kernels {

bool is_modest(const std::optional<Sym>& x, int bits) {
  return x && complexity(*x) < kMaxSizeComplexity && range(*x).low > -(int64_t{1} << bits) &&
         range(*x).high < int64_t{1} << bits;
}

std::optional<Sym> exact_result(ScalarOp op, const std::vector<std::optional<Sym>>& operands) {
  const std::optional<Sym>& a = operands.front();
  const std::optional<Sym>& b = operands.back();
  if (op == ScalarOp::Mul) {
    const auto fit = [&](int bits) { return is_modest(a, bits) && is_modest(b, 62 - bits); };
    return std::ranges::any_of(sequence(1, 62), fit) ? std::optional(*a * *b) : std::nullopt;
  }
  if (!is_modest(a, 62) || !is_modest(b, 62)) return std::nullopt;
  if (op == ScalarOp::Add) return *a + *b;
  if (op == ScalarOp::Sub) return *a - *b;
  return op == ScalarOp::Neg ? std::optional(-*a) : std::nullopt;
}

}  // namespace ingot::kernels
