#include "import/onnx/order.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::onnx {

Origin origin_of(const NodeProto& node) {
  std::string_view name = node.name;
  for (const std::string_view output : node.outputs) {
    if (name.empty()) name = output;
  }
  return {std::string(name), std::string(node.op_type)};
}

std::vector<std::string_view> names_read(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs) {
      std::unordered_set<std::string_view> known;
      for (const ValueInfoProto& input : graph.inputs) known.insert(input.name);
      for (const TensorProto& tensor : graph.initializers) known.insert(tensor.name);
      for (const auto& tensor : graph.sparse_initializers) known.insert(tensor.values.name);
      for (const NodeProto& inner : graph.nodes)
        known.insert(inner.outputs.begin(), inner.outputs.end());
      const auto read = [&](std::string_view name) {
        if (known.insert(name).second) names.push_back(name);
      };
      for (const NodeProto& inner : graph.nodes) std::ranges::for_each(names_read(inner), read);
      for (const ValueInfoProto& output : graph.outputs) read(output.name);
    }
  }
  std::erase(names, "");
  return names;
}

std::vector<const NodeProto*> topological_order(std::span<const NodeProto> nodes) {
  struct Visit {
    const NodeProto* node;
    std::vector<std::string_view> inputs;
    enum : uint8_t { Waiting, Open, Done } state = Waiting;
    size_t next_input = 0;
  };
  std::vector<Visit> visits;
  visits.reserve(nodes.size());
  std::unordered_map<std::string_view, Visit*> producers;
  for (const NodeProto& node : nodes) {
    visits.push_back({&node, names_read(node)});
    for (const std::string_view output : node.outputs) {
      if (!output.empty()) producers.emplace(output, &visits.back());
    }
  }

  // A depth-first search with its own stack, as a chain of nodes can be very long.
  std::vector<const NodeProto*> order;
  std::vector<Visit*> path;
  const auto open = [&](Visit& visit) {
    if (visit.state != Visit::Waiting) return;
    visit.state = Visit::Open;
    path.push_back(&visit);
  };
  for (Visit& root : visits) {
    open(root);
    while (!path.empty()) {
      Visit& visit = *path.back();
      if (visit.next_input == visit.inputs.size()) {
        visit.state = Visit::Done;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.inputs[visit.next_input++]);
      if (producer == producers.end()) continue;
      if (producer->second->state == Visit::Open) {
        fail("the graph has a cycle: {} needs {}, which depends on that node's own output",
             origin_of(*visit.node), quote(producer->first));
      }
      open(*producer->second);
    }
  }
  return order;
}

}  // namespace ingot::onnx
