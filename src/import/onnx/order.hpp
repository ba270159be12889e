#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "import/onnx/proto.hpp"

namespace ingot::onnx {

/// A node in the model's own words. One with no name goes by its first output.
Origin origin_of(const NodeProto& node);

/// The nodes, each after those that compute its inputs, and otherwise in the file's order. A cycle
/// is a UserError.
std::vector<const NodeProto*> topological_order(std::span<const NodeProto> nodes);

/// The names that a node reads: its inputs, and those that its subgraphs take from outside.
std::vector<std::string_view> names_read(const NodeProto& node);

}  // namespace ingot::onnx
