#pragma once

#include <llvm/IR/Module.h>

namespace ingot::emit {

/// Keeps the code generator from finding that a register's worth of a load's mask is constant.
///
/// When LLVM 22 finds that late for AVX2, it can take lanes that are off for on. The load then
/// reads memory that it must not, and gives that in place of zeros.
void shield_masked_loads(llvm::Module& module, int vector_bytes);

}  // namespace ingot::emit
