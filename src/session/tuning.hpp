#pragma once

#include "driver/choices.hpp"
#include "session/model_source.hpp"

namespace ingot {

/// The choices that the cache has for this model with these options. If those ask for tuning, it
/// goes on from there, and what it finds is stored.
Choices tuned_choices(const ModelSource& source, const CompileOptions& options);

/// Where the cache keeps those.
emit::Digest key_of_choices(const ModelSource& source, const CompileOptions& options);

std::string text_of(const Choices& choices);

}  // namespace ingot
