#include "graph/printer.hpp"

#include "base/vectors.hpp"

namespace ingot {
namespace {

constexpr int64_t kElementsShown = 8;

std::string name_of(Value x) {
  const Node& node = x.node();
  return node.types.size() == 1 ? fmt::format("%{}", node.id)
                                : fmt::format("%{}.{}", node.id, x.result());
}

std::string names_of(const Values& values) {
  return fmt::to_string(fmt::join(transformed(values, name_of), ", "));
}

struct Describe {
  const Node& node;
  std::string operands = names_of(node.operands);

  std::string operator()(const prim::Input& input) const {
    return "input " + quote(node.graph->inputs()[input.position].name);
  }
  std::string operator()(const prim::Constant& constant) const {
    const auto shown = transformed(sequence(0, std::min(constant.tensor.size(), kElementsShown)),
                                   [&](int i) { return get_element(constant.tensor, i); });
    return fmt::format("constant {}{}", fmt::join(shown, " "),
                       constant.tensor.size() > kElementsShown ? " ..." : "");
  }
  std::string operator()(const prim::Iota& iota) const { return "iota " + iota.value.str(); }
  std::string operator()(const prim::Map& map) const {
    return fmt::format("map {} {}", operands, map.function);
  }
  std::string operator()(const prim::Reduce& reduce) const {
    return fmt::format("reduce {} last={} from={} {}", operands, reduce.rank,
                       fmt::join(reduce.identity, ","), reduce.combiner);
  }
  std::string operator()(const prim::Contract& contract) const {
    return fmt::format("contract {} batch={} reduce={}{}", operands, contract.batch_rank,
                       contract.reduce_rank,
                       contract.panel_width ? fmt::format(" panel={}", contract.panel_width) : "");
  }
  std::string operator()(const prim::View& view) const {
    return fmt::format("view {}[{}]{}{}", operands, fmt::join(view.index, ", "),
                       view.fill ? " fill=" + view.fill->str() : "", view.stored ? " stored" : "");
  }
  std::string operator()(const prim::Concat& concat) const {
    return fmt::format("concat {} axis={}", operands, concat.axis);
  }
  std::string operator()(const prim::Gather& gather) const {
    int next = 1;
    const auto index = transformed(gather.index, [&](const std::optional<Sym>& x) {
      return x ? x->str() : name_of(node.operands[next++]);
    });
    return fmt::format("gather {}[{}]", name_of(node.operands[0]), fmt::join(index, ", "));
  }
  std::string operator()(const prim::Call& call) const {
    std::string text = fmt::format("call {} {}", call.name, operands);
    for (const auto& [name, values] : call.attributes) {
      text += fmt::format(" {}={}", name, shape_text(values));
    }
    return text;
  }
};

}  // namespace

std::string print(const Graph& graph) {
  std::string text;
  for (const Requirement& requirement : graph.requirements()) {
    text += fmt::format("require {} >= 0  # {}\n", requirement.non_negative, requirement.message);
  }
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    if (uses[node.id] == 0 && !node.as<prim::Input>()) continue;
    text += fmt::format("{}: {} = {}{}\n", names_of(node.results()), fmt::join(node.types, ", "),
                        std::visit(Describe{node}, node.primitive),
                        node.origin ? "  # " + node.origin->str() : "");
  }
  for (const auto& [name, value] : graph.outputs()) {
    text += fmt::format("output {} = {}\n", quote(name), name_of(value));
  }
  return text;
}

}  // namespace ingot
