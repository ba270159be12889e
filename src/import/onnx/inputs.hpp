#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.hpp"
#include "import/onnx/import.hpp"
#include "import/onnx/proto.hpp"

namespace ingot::onnx {

std::set<std::string_view> initialized_names(const GraphProto& proto);

struct InputType {
  std::string name;
  DType dtype;
  std::optional<Shape> shape;
};

/// The inputs that are left for a call to give, as `options` has them.
std::vector<InputType> required_inputs(const GraphProto& proto, const ImportOptions& options);

/// Adds the model's inputs to `graph`, as `options` has them. One that has an initialiser is left
/// out, unless the options give it another value.
std::vector<std::pair<std::string_view, Value>> add_inputs(Graph& graph, const GraphProto& proto,
                                                           const ImportOptions& options);

}  // namespace ingot::onnx
