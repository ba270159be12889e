#include "import/interface/state.hpp"

#include "base/text.hpp"
#include "graph/builder.hpp"

namespace ingot {
namespace {

bool is_all_zero_bits(Value x) {
  const auto* moved = x.node().as<prim::View>();
  if (moved && !moved->fill) return is_all_zero_bits(x.node().operands[0]);
  const auto* fixed = x.node().as<prim::Constant>();
  return fixed &&
         std::ranges::all_of(fixed->tensor.bytes(), [](std::byte b) { return b == std::byte(); });
}

}  // namespace

Value toggled(Value x, Value initial) {
  if (is_all_zero_bits(initial)) return x;
  const DType bits = is_float(x.dtype())
                         ? parse_dtype(fmt::format("uint{}", bit_width(x.dtype()))).value()
                         : x.dtype();
  return map({x, initial}, [&](const Exprs& e) {
    return bitcast(bitcast(e[0], bits) ^ bitcast(e[1], bits), x.dtype());
  });
}

}  // namespace ingot
