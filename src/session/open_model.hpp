// From a model's source to its code.
#pragma once

#include "session/cache.hpp"
#include "session/model_source.hpp"

namespace ingot {

/// With the choices that tuning has found, or finds now.
Executable compile_source(const ModelSource& source, const CompileOptions& options);

/// The same for this machine, loaded. It compiles only if the cache lacks the result.
std::shared_ptr<Module> load_through_cache(const ModelSource& source, const CompileOptions& options,
                                           const ModuleOptions& module_options, const Cache& cache);

}  // namespace ingot
