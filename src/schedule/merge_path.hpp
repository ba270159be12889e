// Merging sorted runs so that no place waits for another.
#pragma once

#include "loops/builder.hpp"

namespace ingot::schedule {

/// Compares the elements at two places.
using GoesBefore = std::function<loops::Register(loops::Register, loops::Register)>;

/// A row of `length` elements consists of sorted runs of `run`, which are merged in pairs. This
/// gives the place whose element then comes to `place`, in the pair that starts at `left`. It is
/// inside the row even if the comparison is no order.
loops::Register source_in_merge(loops::Register place, loops::Register left, loops::Register run,
                                loops::Register length, const GoesBefore& goes_before);

}  // namespace ingot::schedule
