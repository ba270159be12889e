// From a model's source to its code.
#pragma once

#include "session/cache.hpp"
#include "session/model_source.hpp"

namespace ingot {

/// With the choices that tuning has found, or finds now.
Executable compile_source(const ModelSource& source, const CompileOptions& options);

/// The module that `compile` gives for the options, unless the cache has it under `key`. The
/// options get the same notes and reports either way.
std::shared_ptr<Module> load_or_compile(
    const Cache& cache, const emit::Digest& key, const CompileOptions& options,
    const ModuleOptions& module_options,
    const std::function<std::shared_ptr<Module>(const CompileOptions&)>& compile);

/// As `compile_source`, for this machine, loaded. It compiles only if the cache lacks the result.
std::shared_ptr<Module> load_through_cache(const ModelSource& source, const CompileOptions& options,
                                           const ModuleOptions& module_options, const Cache& cache);

}  // namespace ingot
