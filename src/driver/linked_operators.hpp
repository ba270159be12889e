#pragma once

#include "emit/llvm/emit.hpp"

namespace ingot {

/// The code of the operators that the programs call, as it was built for the machine's platform. If
/// one wasn't, a UserError says how to do that.
emit::Operators operators_for(const loops::Programs& programs, const Machine& machine);

}  // namespace ingot
