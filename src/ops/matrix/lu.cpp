#include "ops/matrix/lu.hpp"

#include "base/vectors.hpp"

namespace ingot::matrix {

Lu lu(const Numbers& a) {
  const Sym steps = min(a.rows(), a.columns());
  if (steps == 0) return {a, full(a.graph(), a.batch_and({0}), {DType::I64, 0})};
  const Values results =
      repeat(a.graph(), steps, a.parts(), [&](Body&, const Sym& k, const Values& carried) {
        const Numbers before = a.with_parts(carried);
        const Value down = offsets(before, -2, k);
        const Value across = offsets(before, -1, k);
        const Value sizes = where(less(down, 0), -1, rough_size(line(before, -1, k)));
        const Value chosen = arg_extreme(sizes, ScalarOp::Max, -2, false, true);

        const Numbers row = lines(before, -2, chosen).each(stored);
        const Numbers pivot = line(row, -1, k);
        const Numbers column = exchanged(line(before, -1, k), -2, k, chosen);
        const Numbers multiples =
            choose(equal(rough_size(pivot), 0), column, column / pivot).each(stored);
        const Numbers now = exchanged(before, -2, k, chosen);
        const Numbers next =
            choose(greater(down, 0) & greater_equal(across, 0),
                   choose(equal(across, 0), multiples, now - multiples * row), now);
        return joined(next.parts(), Values{squeeze(chosen, {-2, -1})});
      });
  return {a.with_parts(results), move_axis(results.back(), 0, -1)};
}

}  // namespace ingot::matrix
