#include "rewrite/fixed_point/tables.hpp"

#include "ops/quantized/quantization.hpp"
#include "rewrite/fixed_point/arithmetic.hpp"
#include "rewrite/fixed_point/constants.hpp"

namespace ingot::fixed_point {

Value look_up(Value entries, Value bytes) {
  return take(folded(entries), bitcast(bytes, DType::U8), 0);
}

const std::optional<Table>& Tables::of(Value x) {
  visit_ancestors(
      x, [&](Value y) { return y.dtype() == DType::F32 && !tables_.contains(y); },
      [&](Value y) { tables_[y] = derive(y.node()); });
  return tables_[x];
}

std::optional<Table> Tables::derive(const Node& node) {
  constexpr int kByteValues = 256;
  if (node.is_constant || node.operands.empty()) return std::nullopt;
  if (const auto grid = node.as<composites::Dequantize>() ? ByteGrid::of(node) : std::nullopt)
    return Table{node.operands[0],
                 grid->dequantize(cast(iota(*node.graph, {kByteValues}, 0), grid->type))};
  if (const auto* outer = node.as<prim::View>();
      outer && !outer->fill && tables_[node.operands[0]]) {
    const Table& inner = *tables_[node.operands[0]];
    return Table{view(inner.bytes, outer->shape, [&](const Index&) { return outer->index; }),
                 inner.entries};
  }
  if (!node.as<prim::Map>()) return std::nullopt;
  const auto first =
      std::ranges::find_if(node.operands, [&](Value x) { return tables_[x].has_value(); });
  if (first == node.operands.end()) return std::nullopt;
  const Value bytes = tables_[*first]->bytes;
  Values entries;
  for (const Value& x : node.operands) {
    if (tables_[x] ? tables_[x]->bytes != bytes : !uniform_number(x)) return std::nullopt;
    entries.push_back(tables_[x] ? tables_[x]->entries : broadcast_to(simplest(x), {kByteValues}));
  }
  return Table{bytes, {&node.graph->add(node.primitive, entries), 0}};
}

}  // namespace ingot::fixed_point
