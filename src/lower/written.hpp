// Where a step leaves the values of its nodes, so that a board can be checked after each.
#pragma once

#include <functional>

#include "loops/program.hpp"
#include "plan/rows.hpp"

namespace ingot::lower {

std::vector<loops::Program::Written> written_by(
    const plan::Group& group, const plan::Stages& stages,
    const std::function<loops::Address(plan::StorageId)>& place_of);

}  // namespace ingot::lower
