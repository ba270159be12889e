// What `verify` finds. Tensors and nodes have the model's own names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/scalar.hpp"
#include "graph/graph.hpp"

namespace ingot::verify {

/// How a tensor differs from the interpreter's, by more than rounding explains.
struct Difference {
  struct Element {
    std::vector<int64_t> index;
    Scalar actual;
    Scalar expected;
    /// Unless that run gave another shape, or stopped.
    std::optional<Scalar> in_float64;
  };

  std::string tensor;
  /// None for an input or an initialiser.
  std::optional<Origin> node;
  TensorType actual_type;
  TensorType expected_type;
  /// How many elements differ, and the one that does most. None if the shapes differ.
  int64_t count = 0;
  std::optional<Element> worst;
};

/// The compiled model gives a wrong tensor, or stops where the interpreter doesn't.
struct Failure {
  std::optional<Difference> difference;
  std::string error;
};

/// A pass, or else a schedule. With neither, the lowering or the generation of code stopped.
struct Culprit {
  std::string pass;
  std::string schedule;
  /// The whole model's kernel that covers the node, if one does.
  std::optional<int> kernel;
};

/// The smallest part of the model that fails by itself.
struct Fault {
  Origin node;
  std::vector<Origin> nodes;
  Failure failure;
  Culprit culprit;
  bool needs_open_sizes = false;
  /// Of parts of the model, in the search.
  int compiles = 0;
};

/// Why an output that is computed rightly is still far from that of the float64 run.
struct Rounding {
  enum class Cause : uint8_t { Accumulation, Magnification, NearTie };

  std::string output;
  Cause cause;
  /// The node at which the relative error grows most, and by what factor.
  Origin node;
  double gain;
};

struct NonFinite {
  std::string tensor;
  /// None for an input or an initialiser.
  std::optional<Origin> node;
  /// Whether an unbroken line of tensors with NaN or infinity leads from here to an output.
  bool reaches_output;
};

struct OutputSummary {
  std::string name;
  TensorType type;
  /// The largest relative errors from the float64 run, if that came to an end.
  std::optional<double> compiled_error;
  std::optional<double> interpreter_error;
};

/// Another system's tensors, beside the interpreter's.
struct ActivationReport {
  struct Mismatch {
    std::string tensor;
    TensorType in_file;
    TensorType in_model;
  };

  int matched = 0;
  std::vector<std::string> unmatched;
  /// Matched, but not compared: random draws, and what comes from draws that the file lacks.
  std::vector<std::string> drawn;
  /// Those with another shape or type, in the model's order.
  std::vector<Mismatch> mismatches;
  /// The first with another shape or other values, and how many before it agree.
  std::optional<Difference> first;
  int agreeing = 0;

  bool agrees() const { return !first && mismatches.empty(); }
};

/// A board's steps, beside the interpreter.
struct Layers {
  std::string board;
  bool is_emulated = false;
  int count = 0;
  /// Those that were compared, before any that is wrong.
  int agreeing = 0;
  std::optional<int> first_wrong;
  /// Of the steps in branches and loops, since the last that was compared.
  std::vector<Origin> unchecked;
};

struct Report {
  /// Inputs that had to become constants.
  std::vector<std::string> specialized;
  std::vector<OutputSummary> outputs;
  /// In the whole model.
  std::optional<Failure> failure;
  /// None if the failure does not come again. On a board, the first step that is wrong.
  std::optional<Fault> fault;
  std::optional<Rounding> rounding;
  std::optional<NonFinite> first_nan;
  std::optional<NonFinite> first_infinity;
  std::optional<ActivationReport> activations;
  std::optional<Layers> layers;

  bool agrees() const { return !failure && !fault && (!activations || activations->agrees()); }
};

}  // namespace ingot::verify
