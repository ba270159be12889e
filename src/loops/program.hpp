#pragma once

#include <string>
#include <vector>

#include "base/shape.hpp"
#include "ingot/tensor.hpp"
#include "loops/ir.hpp"

namespace ingot::loops {

/// A whole model as loops: all that an emitter needs, and what the artifact tells of itself.
struct Program {
  struct Port {
    std::string name;
    TensorType type;
  };
  struct Weight {
    int64_t offset;
    Tensor tensor;
  };
  /// One launch of a kernel.
  struct Step {
    int kernel;
    std::string schedule;
    TensorType result;
    /// The names and operator types of the model's nodes that it covers.
    std::vector<std::pair<std::string, std::string>> nodes;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The names of the dimensions, in the order in which functions get their values.
  std::vector<std::string> dims;

  std::vector<Weight> weights;
  int64_t weight_bytes = 0;
  Sym arena_bytes;

  /// Steps that do the same share a kernel.
  std::vector<Function> kernels;
  std::vector<Step> steps;
  /// Checks the dimensions, and writes the int64 sizes of the arena, of a worker's scratch, and of
  /// each axis of each output.
  Function plan;
  /// Launches the steps. Its arguments are the weights, the arena, the inputs and the outputs.
  Function run;
  /// What fault 1, 2... of `plan` and `run` mean.
  std::vector<std::string> messages;
};

std::string print(const Program& program);

}  // namespace ingot::loops
