#include "emit/c/instructions.hpp"

#include <bit>

namespace ingot::emit::c {

std::optional<Saturation> Saturation::of(const Operands& x, loops::RegisterId id) {
  const auto upper = x.operands_of(ScalarOp::Min, id);
  const auto lower = upper.empty() ? upper : x.operands_of(ScalarOp::Max, upper[0]);
  if (lower.empty() || x.type_of(id).dtype != DType::I32) return std::nullopt;
  const int64_t limit = x.known_integer(upper[1]).value_or(-1) + 1;
  const std::optional<int64_t> low = x.known_integer(lower[1]);
  if (limit <= 0 || !std::has_single_bit<uint64_t>(limit) || (low != -limit && low != 0))
    return std::nullopt;
  return Saturation{lower[0], std::countr_zero<uint64_t>(limit) + (low != 0), low != 0};
}

}  // namespace ingot::emit::c
