#pragma once

#include <optional>

#include "plan/stage.hpp"

namespace ingot::plan {

/// `index` gives a position among `to` for each position among `from`. If it reaches each exactly
/// once, as reshapes and transposes do, this returns the position among `from` for each of `to`.
std::optional<Index> invert(const Index& index, const std::vector<Axis>& from,
                            const std::vector<Axis>& to);

/// The same where `index` cuts axes into tiles, of which the last may be only partly used. For the
/// rest of such a tile, the inverse lies past the axis's end.
std::optional<Index> invert_cropped(const Index& index, const std::vector<Axis>& from,
                                    const std::vector<Axis>& to);

}  // namespace ingot::plan
