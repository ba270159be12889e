#include "import/onnx/order.hpp"

#include <unordered_map>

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

std::vector<const NodeProto*> topological_order(const GraphProto& graph) {
  struct Visit {
    const NodeProto* node;
    enum : uint8_t { Waiting, Open, Done } state = Waiting;
    size_t next_input = 0;
  };
  std::vector<Visit> visits;
  visits.reserve(graph.nodes.size());
  std::unordered_map<std::string_view, Visit*> producers;
  for (const NodeProto& node : graph.nodes) {
    visits.push_back({&node});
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
      if (visit.next_input == visit.node->inputs.size()) {
        visit.state = Visit::Done;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.node->inputs[visit.next_input++]);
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
