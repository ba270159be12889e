// All that decides what a compile gives, as digests.
#pragma once

#include "emit/llvm/hasher.hpp"
#include "import/interface/import.hpp"
#include "ingot/compile.hpp"

namespace ingot {

/// The shapes and the constants that the options give to inputs.
emit::Digest digest_of_inputs(const CompileOptions& options);

/// Covers the model, the options, the target that they name, and this build of Ingot.
emit::Digest cache_key(const emit::Digest& model, const CompileOptions& options);

/// Of all that an imported function computes.
emit::Digest digest_of(const ImportedFunction& function);

}  // namespace ingot
