#include "ops/quantized/grouped_product.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/bytes.hpp"

namespace ingot {

bool format_has(const BlockFormat& format, GroupedOperand which) {
  const bool is_offset = which == kWeightOffsets || which == kSuperOffsets;
  return (!is_offset || format.offset != BlockFormat::Offset::None) &&
         (which < kSuperScales || format.groups_in_superblock > 0);
}

DType type_in_record(const BlockFormat& format, GroupedOperand which) {
  if (which == kWeightOffsets && format.offset == BlockFormat::Offset::PackedZeroPoint)
    return DType::U8;
  return which < kSuperScales && format.groups_in_superblock ? DType::I8 : format.scale_type;
}

int groups_sharing(const BlockFormat& format, GroupedOperand which) {
  if (which == kWeightOffsets && format.offset == BlockFormat::Offset::PackedZeroPoint)
    return format.codes_in_byte();
  return which >= kSuperScales ? format.groups_in_superblock : 1;
}

int groups_in_record(const BlockFormat& format) {
  return std::max(groups_sharing(format, kWeightOffsets), format.groups_in_superblock);
}

Value grouped_product(const composites::GroupedProduct& product, const Values& operands) {
  return composite(product, operands, [&](const Values& in) {
    const auto by_column = [&](GroupedOperand which) {
      if (which >= in.size()) return Value();
      const DType type = type_in_record(product.format, which);
      return move_axis(product.is_in_bytes(which) ? from_bytes(in[which], type) : in[which], -1, 0);
    };
    const BlockWeights weights{product.format,           by_column(kWeightCodes),
                               by_column(kWeightScales), by_column(kWeightOffsets),
                               by_column(kSuperScales),  by_column(kSuperOffsets)};
    if (product.multiplied == DType::F32)
      return Values{contract(in[kRows], move_axis(weights.reals(), 0, -1), 0, 2)};

    const auto of_row = [&](GroupedOperand which) { return unsqueeze(in[which], {-1}); };
    const Value rows = move_axis(cast(in[kRows], DType::I32), -2, 0);
    const Value codes =
        move_axis(cast(cast(weights.single_codes(), product.multiplied), DType::I32), 0, -1);
    const Value sums =
        cast(move_axis(contract(rows, codes, 1, 1), 0, -2) + of_row(kRowStarts), DType::F32);
    const Value shares =
        map({sums, cast(of_row(kRowSums), DType::F32), of_row(kRowScales),
             transpose(weights.float_scales(), {1, 0}), transpose(weights.float_offsets(), {1, 0})},
            [&](const Exprs& e) {
              return product.format.add_group(operand_like(e[0], 0), e[0], e[1], e[2], e[3], e[4]);
            });
    return Values{sum(shares, {-2})};
  })[0];
}

}  // namespace ingot
