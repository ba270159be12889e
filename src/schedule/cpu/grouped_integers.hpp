// A tile of a grouped product whose rows are integers.
#pragma once

#include "schedule/cpu/grouped_operands.hpp"
#include "schedule/registers.hpp"

namespace ingot::schedule {

inline constexpr int kBytesInLane = 4;

/// The most rows that are worth taking at once.
int tallest_integer_tile(const GroupedOperands& in);

/// Whether it pays to unpack a panel's codes once for many tiles.
bool is_worth_unpacking(const GroupedOperands& in);
/// Fills the buffer of a tile without rows.
void unpack_codes(const GroupedOperands& in, const GroupedTile& panel);

/// Adds the products over all groups to `totals`, which are floats.
void add_integer_products(const GroupedOperands& in, const GroupedTile& tile,
                          const RegisterTile& totals);

}  // namespace ingot::schedule
