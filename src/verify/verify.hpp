// Checks a compiled model against the interpreter, and finds where a wrong number comes from.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "session/signature.hpp"
#include "verify/activations.hpp"
#include "verify/report.hpp"
#include "verify/trial.hpp"

namespace ingot::verify {

struct Request {
  std::filesystem::path model;
  /// Its pipeline stands for the target. The whole model's compile is the one that is dumped.
  Subject subject;
  CompileOptions options;
  /// Gives a tensor for each of the model's inputs.
  std::function<std::vector<NamedTensor>(const Signature&)> inputs;
  std::optional<Activations> activations;
  /// If not empty, the folder for the smallest failing part.
  std::filesystem::path reproducer;
};

/// `actual` are the compiled model's outputs, or none if it stopped.
OutputSummary summarize(Reference& reference, int output, const Tensors& actual);

Report verify_model(const Request& request);

}  // namespace ingot::verify
