#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/shape.hpp"
#include "ingot/tensor.hpp"
#include "loops/ir.hpp"

namespace ingot::loops {

/// The names of the dimensions, in the order in which functions get their values.
class DimTable {
 public:
  /// Returns the position, whether the name is new or not.
  int add(const std::string& name) {
    if (positions_.try_emplace(name, names_.size()).second) names_.push_back(name);
    return position(name);
  }
  int position(const std::string& name) const { return positions_.at(name); }
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, int> positions_;
};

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
    /// The steps of the same graph whose results it reads.
    std::vector<int> after;
    /// Why its result goes to memory, unless that is an output.
    std::string stored_because;
    /// Of the graph's temporaries that exist while it runs.
    Sym live_bytes;
    /// What slows its code, in the user's words.
    std::vector<std::string> hindrances;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  DimTable dims;
  /// The inputs give the first dimensions their values, and `run` the others.
  int input_dim_count = 0;

  std::vector<Weight> weights;
  int64_t weight_bytes = 0;
  int arena_count = 0;
  /// The sum of what `run` reserves.
  Sym arena_bytes;

  /// Steps that do the same share a kernel.
  std::vector<Function> kernels;
  std::vector<Step> steps;
  /// Checks sizes, finds memory and launches the steps. Its slots are the weights, the inputs, the
  /// outputs and the arenas.
  Function run;
  /// What fault 1, 2... of `run` means.
  std::vector<std::string> messages;
};

std::string print(const Program& program);

}  // namespace ingot::loops
