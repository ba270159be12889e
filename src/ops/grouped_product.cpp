#include "ops/grouped_product.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

Value grouped_product(const composites::GroupedProduct& product, const Values& operands) {
  return composite(product, operands, [&](const Values& in) {
    const auto by_column = [&](GroupedOperand which) { return move_axis(in[which], -1, 0); };
    const BlockWeights weights{product.format, by_column(kWeightCodes), by_column(kWeightScales),
                               by_column(kWeightOffsets)};
    if (product.multiplied == DType::F32)
      return Values{contract(in[kRows], move_axis(weights.reals(), 0, -1), 0, 2)};

    const auto of_row = [&](GroupedOperand which) { return unsqueeze(in[which], {-1}); };
    const Value rows = move_axis(cast(in[kRows], DType::I32), -2, 0);
    const Value codes = move_axis(cast(weights.single_codes(), DType::I32), 0, -1);
    const Value sums =
        cast(move_axis(contract(rows, codes, 1, 1), 0, -2) + of_row(kRowStarts), DType::F32);
    const Value offsets = of_row(kRowSums) * transpose(weights.float_offsets(), {1, 0});
    const Value scales = of_row(kRowScales) * cast(in[kWeightScales], DType::F32);
    return Values{sum(product.format.offset == BlockFormat::Offset::Minimum
                          ? sums * scales + offsets * of_row(kRowScales)
                          : (sums - offsets) * scales,
                      {-2})};
  })[0];
}

}  // namespace ingot
