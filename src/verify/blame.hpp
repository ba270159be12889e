// From a small graph that fails to the stage of the compiler that broke it.
#pragma once

#include "verify/trial.hpp"

namespace ingot::verify {

/// The first pass after which the interpreter gives other outputs, or else the schedule of the step
/// that goes wrong. `model_steps` are those of the whole model, whose kernel it names.
Culprit find_culprit(const Subject& subject, Reference& reference, const Origin& node,
                     const std::vector<loops::Program::Step>& model_steps);

}  // namespace ingot::verify
