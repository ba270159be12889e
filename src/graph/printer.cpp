#include "graph/printer.hpp"

#include "base/vectors.hpp"
#include "graph/custom_operator.hpp"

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

std::string print_indented(const Graph& graph, const std::string& indent);

struct Describe {
  const Node& node;
  const std::string& indent;
  std::string operands = names_of(node.operands);

  std::string operator()(const prim::Input& input) const {
    return (input.is_weight ? "weight " : "input ") +
           quote(node.graph->inputs()[input.position].name);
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
  std::string operator()(const prim::Scan& scan) const {
    return fmt::format("scan {} from={} {}", operands, scan.identity[0], scan.combiner);
  }
  std::string operator()(const prim::Sort& sort) const {
    return fmt::format("sort {} {}", operands, sort.before);
  }
  std::string operator()(const prim::Contract& contract) const {
    std::string text = fmt::format("contract {} batch={} reduce={}", operands, contract.batch_rank,
                                   contract.reduce_rank);
    if (const auto* panels = contract.packed())
      text += fmt::format(" panel={}{}", panels->width,
                          panels->depth ? fmt::format("x{}", panels->depth) : "");
    if (contract.is_paired) text += " paired";
    if (contract.is_folded) text += " folded";
    return text + (contract.is_absorbed() ? " absorbed" : contract.is_tiled() ? " tiled" : "");
  }
  std::string operator()(const prim::View& view) const {
    return fmt::format("view {}[{}]{}{}", operands, fmt::join(view.index, ", "),
                       view.fill ? " fill=" + view.fill->str() : "", view.stored ? " stored" : "");
  }
  std::string operator()(const prim::Concat& concat) const {
    return fmt::format("concat {} axis={}{}", operands, concat.axis,
                       concat.together ? " together" : "");
  }
  std::string indexed(const std::vector<std::optional<Sym>>& index, int next) const {
    const auto entries = transformed(index, [&](const std::optional<Sym>& x) {
      return x ? x->str() : name_of(node.operands[next++]);
    });
    return fmt::format("{}[{}]", name_of(node.operands[0]), fmt::join(entries, ", "));
  }
  std::string operator()(const prim::Gather& gather) const {
    return "gather " + indexed(gather.index, 1);
  }
  std::string operator()(const prim::Scatter& scatter) const {
    return fmt::format("scatter {} to {} {}{}", name_of(node.operands[1]),
                       indexed(scatter.index, 2), scatter.combiner,
                       scatter.is_sorted ? " sorted" : "");
  }
  std::string operator()(const prim::BindDim& bind) const {
    return fmt::format("bind {} = {}", bind.dim, operands);
  }
  std::string block(const Graph& body) const {
    return fmt::format("{{\n{}{}}}", print_indented(body, indent + "  "), indent);
  }
  std::string operator()(const prim::If& choice) const {
    return fmt::format("if {} {} else {}", operands, block(*choice.bodies[0]),
                       block(*choice.bodies[1]));
  }
  std::string operator()(const prim::While& loop) const {
    return fmt::format("while {} carried={} counter={}{} {}", operands, loop.carried,
                       loop.iteration, loop.count ? " count=" + loop.count->str() : "",
                       block(*loop.bodies[0]));
  }
  std::string operator()(const prim::Extern& call) const {
    return fmt::format("extern {} {}", quote(call.custom->name), operands);
  }
  std::string operator()(const prim::Call& call) const {
    return fmt::format("call {} {}", call.meaning->text, operands);
  }
};

std::string print_indented(const Graph& graph, const std::string& indent) {
  std::string text;
  for (const Requirement& requirement : graph.requirements()) {
    text += indent +
            fmt::format("require {} >= 0  # {}\n", requirement.non_negative, requirement.message);
  }
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    if (uses[node.id] == 0 && !node.as<prim::Input>()) continue;
    text += indent + fmt::format("{}: {} = {}{}\n", names_of(node.results()),
                                 fmt::join(node.types, ", "),
                                 std::visit(Describe{node, indent}, node.primitive),
                                 node.origin ? "  # " + node.origin->str() : "");
  }
  for (size_t position = 0; const auto& [name, value] : graph.outputs()) {
    const bool is_update = graph.outputs().size() - position++ <= graph.updated().size();
    text += indent + fmt::format("{} {} = {}\n", is_update ? "update" : "output", quote(name),
                                 name_of(value));
  }
  return text;
}

}  // namespace

std::string print(const Graph& graph) { return print_indented(graph, ""); }

}  // namespace ingot
