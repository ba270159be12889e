#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.hpp"
#include "import/onnx/import.hpp"
#include "import/onnx/proto.hpp"

namespace ingot::onnx {

/// Adds the model's inputs to `graph`, as `options` has them. One that has an initialiser is left
/// out, unless the options give it another value.
std::vector<std::pair<std::string_view, Value>> add_inputs(Graph& graph, const GraphProto& proto,
                                                           const ImportOptions& options);

}  // namespace ingot::onnx
