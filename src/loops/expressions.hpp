// Facts about all the index expressions of a kernel.
#pragma once

#include <vector>

#include "loops/ir.hpp"

namespace ingot::loops {

/// The dimensions that it reads, each once.
std::vector<Sym> dims_read_by(const Function& kernel);

/// Whether no step in computing an index can overflow an int32.
bool has_narrow_indices(const Function& kernel);

}  // namespace ingot::loops
