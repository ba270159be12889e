// What every importer takes and gives.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <set>
#include "base/port_scales.hpp"
#include "graph/custom_operator.hpp"
#include "ingot/compile.hpp"

namespace ingot {

/// The bytes of external data that needs no folder, by location.
using FilesInMemory = std::map<std::string, Tensor, std::less<>>;

struct ImportOptions {
  /// Replace the shapes that the model declares. A name is a size chosen at run time.
  std::map<std::string, std::vector<std::variant<int64_t, std::string>>> input_shapes;
  /// Inputs that become constants.
  std::map<std::string, Tensor> constants;
  /// Where external data may lie. Without it, a model that has some is refused.
  std::optional<std::filesystem::path> folder;
  /// Told of each tensor of the main graph: inputs, initialisers and the nodes' outputs.
  std::function<void(std::string_view name, Value)> on_tensor;
  CustomOperators operators;
  /// The graph computes a model's first call, and has no state.
  bool forgets_state = false;
  /// Random operators add it to the seed of each call.
  uint64_t added_seed = 0;
  /// ONNX's float16 and bfloat16 stay float32 between nodes. Tensor cores need them rounded.
  bool widens_halves = true;
  /// The guesses that earlier compiles got wrong, where this one takes the other way.
  std::set<int> wrong_guesses;
  FilesInMemory files;
  std::vector<ParameterFile> parameters;
};

/// A way to call a model. Several may share a graph, under other names.
struct ImportedFunction {
  std::string name;
  std::shared_ptr<const Graph> graph;
  /// From the graph's names to the function's, where they differ.
  std::map<std::string, std::string> input_names;
  std::map<std::string, std::string> output_names;
  /// The graph has these inputs and outputs as their parts.
  std::set<std::string> complex_ports;
  /// The values of the graph's weights. Without them, a function "bind" takes those later.
  std::optional<std::map<std::string, Tensor>> weights;
  /// Of its quantised inputs and outputs, by the graph's names.
  ScalesByName scales;
};

/// The first is "main", if any is.
using ImportedFunctions = std::vector<ImportedFunction>;

}  // namespace ingot
