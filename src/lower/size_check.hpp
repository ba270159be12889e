#pragma once

#include "base/shape.hpp"
#include "loops/builder.hpp"

namespace ingot::lower {

/// Whether a shape has at most kMaxElements, found without overflow. Once that holds for every
/// tensor, no offset or size in bytes can overflow.
loops::Register is_within_limit(loops::Builder& b, const Shape& shape);

}  // namespace ingot::lower
