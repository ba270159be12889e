#include "schedule/cpu/grouped_operands.hpp"

#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/memory_plan.hpp"

namespace ingot::schedule {
namespace {

using loops::Lanes;
using loops::Register;
using loops::Registers;

/// Far enough to cover the latency of memory when a panel is used only once.
constexpr int64_t kBytesFetchedAhead = 4096;
/// The first so many tiles of a block each fetch a share of the next panel.
constexpr int64_t kTilesFetchingPanel = 6;

}  // namespace

GroupedOperands::GroupedOperands(const Job& job)
    : anchor(*job.stage.anchor),
      product(*anchor.as<composites::GroupedProduct>()),
      format(product.format),
      core(job.core),
      lanes(job.lanes()),
      vectors(product.panel_width / lanes),
      groups(job.stage.reduction[0].extent.constant_term()),
      stride(format.planes().back().bytes),
      formulas_(job.formulas),
      columns_(job.stage.axes.back()),
      groups_(job.stage.reduction[0]),
      within_(job.stage.reduction[1]) {}

Point GroupedOperands::in_panel(const GroupedTile& tile, const Sym& group,
                                const Sym& column) const {
  return tile.enclosing.with(groups_, group).with(columns_, tile.first_column + column);
}

Register GroupedOperands::load(loops::Builder& b, GroupedOperand which, const Point& at,
                               const Lanes& along) const {
  return b.broadcast(instantiate(b, formulas_.operands[which], at.bindings(), along)[0],
                     along.count());
}

loops::Address GroupedOperands::address_of(GroupedOperand which, const Point& at) const {
  const loops::Address address = formulas_.operands[which].addresses().at(0);
  return {address.buffer, substitute(address.offset, at.bindings())};
}

Register GroupedOperands::of_row(const GroupedTile& tile, GroupedOperand which, int row,
                                 const Sym& group, const Sym& k, const Lanes& along) const {
  return load(tile.b, which, tile.rows[row].with(groups_, group).with(within_, k), along);
}

Register GroupedOperands::codes(const GroupedTile& tile, const Sym& group, const Sym& byte,
                                int in_lane, int vector) const {
  const Lanes bytes = Lanes::of(lanes * in_lane);
  const Point at = in_panel(tile, group, vector * lanes + bytes.index / in_lane);
  return load(tile.b, kWeightCodes, at.with(within_, byte + bytes.index % in_lane), bytes);
}

Register GroupedOperands::part(const GroupedTile& tile, GroupedOperand which, const Sym& group,
                               int vector) const {
  if (product.is_in_bytes(which)) {
    return tile.b.load(address_of(which, in_panel(tile, group, vector * lanes)),
                       {loops::holder_of(type_of_part(anchor, which)), lanes});
  }
  const Lanes columns = Lanes::of(lanes);
  return load(tile.b, which, in_panel(tile, group, vector * lanes + columns.index), columns);
}

Registers GroupedOperands::parameters(const GroupedTile& tile, GroupedOperand which,
                                      const Sym& group) const {
  return transformed(sequence(0, vectors), [&](int v) {
    return group_parameter(
        anchor, which, group, [&](GroupedOperand own) { return part(tile, own, group, v); }, core);
  });
}

void GroupedOperands::prefetch_ahead(const GroupedTile& tile, const Sym& group) const {
  const auto fetch = [&](GroupedOperand which, const Sym& at, const Sym& ahead, int64_t count) {
    if (formulas_.operands[which].addresses().empty()) return;
    const loops::Address own = address_of(which, in_panel(tile, at, 0).with(within_, 0));
    const int64_t in_line = loops::kBufferAlignment / size_of(anchor.operands[which].dtype());
    for (int64_t i = 0; i < count; i += in_line)
      tile.b.prefetch({own.buffer, own.offset + ahead + i}, /*is_imminent=*/true);
  };
  if (product.record_bytes > 0) {
    const int64_t share = product.record_bytes / groups_in_record(format);
    if (!tile.unpacked || tile.rows.empty())
      fetch(kWeightCodes, 0, group * share + kBytesFetchedAhead, share);
    if (!tile.in_block) return;
    // Otherwise the first tile of each panel would wait for memory, which the others leave idle.
    const loops::Address first = address_of(kWeightCodes, in_panel(tile, 0, 0).with(within_, 0));
    const int64_t own = share / kTilesFetchingPanel + 1;
    const Sym done = (min(*tile.in_block, kTilesFetchingPanel - 1) * groups + group) * own;
    for (int64_t i = 0; i < own; i += loops::kBufferAlignment)
      tile.b.prefetch({first.buffer, first.offset + groups * share + done + i});
    return;
  }
  const int64_t of_codes = format.bytes_in_group() * product.panel_width;
  const Sym groups_ahead = ceil_div(Sym(kBytesFetchedAhead), of_codes);
  fetch(kWeightCodes, group, groups_ahead * of_codes, of_codes);
  for (const GroupedOperand which : {kWeightScales, kWeightOffsets})
    fetch(which, group, groups_ahead * product.panel_width, product.panel_width);
}

}  // namespace ingot::schedule
