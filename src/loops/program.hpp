#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/port_scales.hpp"
#include "base/shape.hpp"
#include "ingot/error.hpp"
#include "ingot/tensor.hpp"
#include "loops/ir.hpp"

namespace ingot {
class Graph;
}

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

/// A user's operators, as object code to link in.
struct LinkedCode {
  /// An operator's tensors are its inputs, these attributes, and its outputs.
  struct Operands {
    int input_count;
    std::vector<std::string> attributes;
  };

  std::string symbol;
  /// Empty for the runtime's own operators.
  std::string object;
  /// The shared libraries that it needs: each one's name, and its path on this machine.
  std::vector<std::pair<std::string, std::string>> libraries;
  /// Where it looks for those, or empty.
  std::string search_path;
  /// By the platform's name. Each holds what it needs of the C++ library, and that for Windows is a
  /// DLL.
  std::map<std::string, std::string> for_other_platforms;
  /// Firmware takes the sources instead. This record of them is empty if the library has none.
  std::string sources;
  std::map<std::string, Operands> operators;
};

/// A model or a user's kernel as loops: all that an emitter needs, and what the artifact tells of
/// itself.
struct Program {
  struct Port {
    std::string name;
    TensorType type;
    /// An input that a user's kernel writes to, and one that it takes as a plain number.
    bool is_written = false;
    bool is_number = false;
    /// The position of the input whose memory a caller may give to this output.
    std::optional<int> may_share;
    PortScales scales;
  };
  struct Weight {
    int64_t offset;
    Tensor tensor;
  };
  /// Elements of a node's result that a step has left in memory: at each point of the `axes`, the
  /// one at `index` lies `offset` elements after `place`.
  struct Written {
    /// In the program's `graph`.
    int node;
    int result;
    Index axes;
    Index index;
    Sym offset;
    Address place;
    /// If the step computes one row at a time, the dimension that tells which. Otherwise 0.
    Sym row;
  };
  /// One launch of a kernel, or with a `kernel` of -1, one call of an operator.
  struct Step {
    int kernel;
    std::string schedule;
    TensorType result;
    /// The names and operator types of the model's nodes that it covers.
    std::vector<std::pair<std::string, std::string>> nodes;
    /// Those of them that are its matmuls, convolutions or attention.
    std::vector<std::pair<std::string, std::string>> products;
    /// The steps of the same graph whose results it reads.
    std::vector<int> after;
    /// Why its result goes to memory, unless that is an output.
    std::string stored_because;
    /// Of the graph's temporaries that exist while it runs.
    Sym live_bytes;
    /// What slows its code, in the user's words.
    std::vector<std::string> hindrances;
    std::vector<Written> written;
  };

  std::string name = "main";
  /// Among the artifact's functions.
  int position = 0;
  /// The position of an earlier function whose code and weights this one uses.
  std::optional<int> shares_with;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  DimTable dims;
  /// The inputs give the first dimensions their values, and `run` the others.
  int input_dim_count = 0;
  /// The runtime gives the next eight: the call's seed and the count of earlier calls, each as four
  /// digits of 16 bits, the lowest first.
  bool draws = false;

  std::vector<Weight> weights;
  int64_t weight_bytes = 0;
  int arena_count = 0;
  /// The sum of what `run` reserves.
  Sym arena_bytes;
  /// What a context keeps from call to call. All functions of an artifact have the same.
  int64_t state_bytes = 0;

  /// Steps that do the same share a kernel.
  std::vector<Function> kernels;
  std::vector<Step> steps;
  /// Checks sizes, finds memory and launches the steps. Its slots are the weights, the inputs, the
  /// outputs and the arenas.
  Function run;
  /// What fault 1, 2... of `run` means.
  std::vector<std::string> messages;
  /// The causes of the faults that have one, by their numbers.
  std::map<int, Cause> causes;
  std::vector<std::shared_ptr<const LinkedCode>> linked;
  /// What the compile tells the user.
  std::vector<std::string> notes;
  /// What it was lowered from. Only firmware keeps that, to check a board against.
  std::shared_ptr<const Graph> graph;
};

/// The functions of one artifact.
using Programs = std::vector<Program>;

/// A function that runs the code of the one at `position`.
Program alias_of(const Program& program, int position);

/// Where a function's weights start, if all follow each other; for one past the last, their size.
int64_t weight_offset(const Programs& programs, size_t position);

/// The same for its kernels.
int kernel_offset(const Programs& programs, size_t position);

bool has_kernels_that_can_fail(const Programs& programs);

/// Each once.
std::vector<std::shared_ptr<const LinkedCode>> linked_code(const Programs& programs);

std::string print(const Program& program);

}  // namespace ingot::loops
