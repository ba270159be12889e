#pragma once

#include "graph/graph.hpp"

namespace ingot {

/// A graph's state starts as zeros, so it holds a variable's bits where they differ from those of
/// its initial value. This turns either into the other.
Value toggled(Value x, Value initial);

}  // namespace ingot
