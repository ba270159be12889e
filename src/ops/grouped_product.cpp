#include "ops/grouped_product.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

Value single_codes(Value codes, int axis) {
  if (codes.dim(axis) == kGroupSize) return codes;
  Shape shape = codes.shape();
  shape[normalize_axis(axis, codes.rank())] = kGroupSize;
  const Value twice = view(codes, shape, [&](Index i) {
    Sym& k = i[normalize_axis(axis, codes.rank())];
    k = k % (kGroupSize / 2);
    return i;
  });
  return where(less(iota(codes.graph(), shape, axis), kGroupSize / 2), half_of_code(twice, 0),
               half_of_code(twice, 1));
}

Value grouped_product(const Values& operands, int panel_width) {
  return composite(composites::GroupedProduct(panel_width), operands, [](const Values& in) {
    const Value bytes = move_axis(cast(in[kRowBytes], DType::I32), -2, 0);
    const Value codes = cast(single_codes(in[kWeightCodes], 1), DType::I32);
    const Value sums =
        move_axis(contract(bytes, codes, 1, 1), 0, -2) + unsqueeze(in[kRowStarts], {-1});
    return Values{
        sum(cast(sums, DType::F32) * (unsqueeze(in[kRowScales], {-1}) * widen(in[kWeightScales])),
            {-2})};
  })[0];
}

}  // namespace ingot
