#include "schedule/grouped_product.hpp"

#include "base/vectors.hpp"
#include "schedule/cpu/schedules.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/kind.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {
namespace {

using loops::Register;

/// One of the fields of so many bits that each byte holds.
Register field(Register bytes, int which, int bits) {
  if (bits == 8) return bytes;
  const uint32_t each_byte = bytes.dtype() == DType::U32 ? 0x01010101 : 1;
  return (which == 0 ? bytes : bytes >> (which * bits)) & (((1 << bits) - 1) * each_byte);
}

class GroupedProductKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override {
    return anchor.as<composites::GroupedProduct>();
  }

  Traversal traversal() const override { return Traversal::Tiled; }
  bool takes_regions() const override { return false; }

  /// The groups, and the elements within one.
  int reduced_rank(const Node&) const override { return 2; }

  Index operand_index(const Stage& stage, int operand) const override {
    const Index kept = variables_of(stage.axes);
    const Index reduced = variables_of(stage.reduction);
    const auto& product = *stage.anchor->as<composites::GroupedProduct>();
    const auto which = static_cast<GroupedOperand>(operand);
    const Index inner = which == kRows || which == kWeightCodes
                            ? reduced
                            : Index{reduced[0] / groups_sharing(product.format, which)};
    // The schedule reads the other bytes of an element along with its first.
    if (product.is_in_bytes(which)) return joined(inner, Index{kept.back(), 0});
    return operand < kWeightCodes ? joined(part(kept, 0, kept.size() - 1), inner)
                                  : joined(inner, Index{kept.back()});
  }

  Access access(const Stage&, int) const override { return Access::Addressed; }

  Formulas formulas(const Tracer& trace) const override {
    return trace.finished({.operands = trace.operands()});
  }

  Sym flops(const Stage& stage) const override { return 2 * terms_of(stage); }

  Work on_cpu(const Job& job) const override { return schedule_grouped(job); }
  Work on_gpu(const Job& job) const override { return schedule_gpu_grouped(job); }
};

}  // namespace

Register codes_in(const BlockFormat& format, int which,
                  const std::function<Register(int64_t offset)>& bytes_at) {
  const int64_t distance = which * format.planes().back().bytes;
  std::optional<Register> whole;
  for (const BlockFormat::Plane& plane : format.planes()) {
    const Register bits = field(bytes_at(plane.first_byte + distance % plane.bytes),
                                distance / plane.bytes, plane.bits);
    // The mask changes nothing, but shows that products with the codes can't saturate.
    whole = whole ? field(*whole | bits << plane.shift, 0, format.bits) : bits;
  }
  return *whole;
}

DType type_of_part(const Node& product, GroupedOperand which) {
  const auto& meaning = *product.as<composites::GroupedProduct>();
  return meaning.is_in_bytes(which) ? type_in_record(meaning.format, which)
                                    : product.operands[which].dtype();
}

Register group_parameter(const Node& product, GroupedOperand which, const Sym& group,
                         const std::function<Register(GroupedOperand)>& load, const Core& core) {
  const BlockFormat& format = product.as<composites::GroupedProduct>()->format;
  const auto floats = [&](GroupedOperand part) {
    return widen_stored(load(part), type_of_part(product, part), core);
  };
  if (which == kWeightOffsets && format.offset == BlockFormat::Offset::PackedZeroPoint) {
    const Register held = load(which);
    const Register shift =
        cast(held.builder().evaluate(group % format.codes_in_byte() * format.bits), DType::I32);
    return cast(field(cast(held, DType::I32) >> shift, 0, format.bits), DType::F32);
  }
  const Register own = floats(which);
  if (!format.groups_in_superblock) return own;
  return own * floats(which == kWeightScales ? kSuperScales : kSuperOffsets);
}

const Kind& grouped_product_kind() {
  static const GroupedProductKind kind;
  return kind;
}

}  // namespace ingot::schedule
