#include "verify/layers.hpp"

#include <cstring>

#include "base/vectors.hpp"
#include "verify/exposed.hpp"
#include "verify/verify.hpp"

namespace ingot::verify {
namespace {

using Program = loops::Program;

std::unique_ptr<Graph> with_written(const Program& program,
                                    std::vector<std::vector<int>>& positions) {
  const Graph& graph = *program.graph;
  Values values = transformed(part(graph.outputs(), 0, program.outputs.size()),
                              std::mem_fn(&NamedValue::value));
  for (const Program::Step& step : program.steps) {
    positions.push_back(sequence(values.size(), values.size() + step.written.size()));
    for (const Program::Written& x : step.written)
      values.emplace_back(&graph.nodes()[x.node], x.result);
  }
  return graph_giving(graph, values);
}

/// The same bytes in a new tensor, since a graph has a complex one as its parts. Any others are 0.
Tensor copied_as(const TensorType& type, std::span<const std::byte> bytes) {
  Tensor copy(type.dtype, transformed(type.shape, std::mem_fn(&Sym::constant_term)));
  std::ranges::fill(copy.bytes(), std::byte());
  std::ranges::copy(bytes, copy.bytes().begin());
  return copy;
}

Tensors with_fresh_state(const Graph& graph, const Tensors& inputs) {
  return transformed(sequence(0, graph.inputs().size()), [&](int i) {
    return copied_as(graph.inputs()[i].value.type(),
                     i < inputs.size() ? inputs[i].bytes() : std::span<std::byte>());
  });
}

/// For each element that was written, its offset in memory and its position in its tensor.
std::vector<std::pair<int64_t, int64_t>> places_of(const Program::Written& written,
                                                   const Shape& shape, int64_t row) {
  std::vector<int64_t> point(written.axes.size());
  const std::function value_of = [&](const Atom& variable) {
    const size_t axis =
        std::ranges::find(written.axes, &variable, &Sym::atom) - written.axes.begin();
    return axis < point.size() ? point[axis] : row;
  };
  const auto extents = transformed(written.axes, [](const Sym& x) { return range(x).high + 1; });
  const Sym position = linearize(written.index, shape);
  std::vector<std::pair<int64_t, int64_t>> places;
  while (true) {
    places.emplace_back(evaluate(written.offset, value_of), evaluate(position, value_of));
    size_t axis = 0;
    while (axis < point.size() && ++point[axis] == extents[axis]) point[axis++] = 0;
    if (axis == point.size()) return places;
  }
}

std::vector<Origin> nodes_of(const Program::Step& step) {
  return transformed(step.nodes, [](const auto& x) { return Origin{x.first, x.second}; });
}

std::optional<Origin> origin_of(const Node& node) {
  return node.origin ? std::optional(*node.origin) : std::nullopt;
}

}  // namespace

LayerCheck::LayerCheck(const Program& program, const Tensors& inputs)
    : program_(program),
      graph_(with_written(program, positions_)),
      reference_(*graph_, with_fresh_state(*graph_, inputs)) {}

void LayerCheck::take(int step, int tensor, int64_t row, const Read& read) {
  const std::vector<int>& positions = positions_.at(step);
  if (!seen_.contains(step)) {
    seen_[step] = transformed(positions, [&](int k) {
      return copied_as(graph_->outputs()[k].value.type(), reference_.outputs()[k].bytes());
    });
  }
  if (tensor < 0 || tensor >= positions.size() || seen_[step][tensor].size() == 0) return;
  const Tensor& actual = seen_[step][tensor];
  const auto places =
      places_of(program_.steps[step].written[tensor], to_shape(actual.shape()), row);
  const auto [low, high] = std::ranges::minmax(places);
  const int64_t size = size_of(actual.dtype());
  const std::string bytes = read(low.first * size, (high.first - low.first + 1) * size);
  for (const auto& [offset, position] : places) {
    invariant(position >= 0 && position < actual.size(), "a step writes within its tensor");
    std::memcpy(&actual.bytes()[position * size], &bytes[(offset - low.first) * size], size);
  }
}

Fault LayerCheck::fault_at(int step, const Failure& failure) const {
  const Program::Step& wrong = program_.steps[step];
  Fault fault{
      .nodes = nodes_of(wrong), .failure = failure, .culprit = {.schedule = wrong.schedule}};
  if (wrong.kernel >= 0) fault.culprit.kernel = wrong.kernel;
  // A layer goes by its product, and not by a reshape before that or an activation after it.
  if (!wrong.products.empty()) {
    fault.node = {wrong.products[0].first, wrong.products[0].second};
  } else if (failure.difference && failure.difference->node) {
    fault.node = *failure.difference->node;
  } else if (!fault.nodes.empty()) {
    fault.node = fault.nodes.back();
  }
  return fault;
}

Report LayerCheck::finish(const Tensors& outputs, const std::string& error) {
  const auto compare = [&](int k, const Tensor& actual) {
    std::optional<Difference> difference = reference_.compare(k, actual);
    if (!difference) return difference;
    difference->node = origin_of(graph_->outputs()[k].value.node());
    difference->tensor = k < program_.outputs.size() ? program_.outputs[k].name
                         : difference->node          ? difference->node->name
                                                     : "";
    return difference;
  };

  Report report{.layers = Layers{.count = static_cast<int>(program_.steps.size())}};
  for (const auto& [step, tensors] : seen_) {
    for (size_t i = 0; i < tensors.size() && !report.fault; ++i) {
      if (auto difference = compare(positions_[step][i], tensors[i]))
        report.fault = fault_at(step, {difference});
    }
    if (report.fault) {
      report.layers->first_wrong = step;
      break;
    }
    std::vector<Origin>& unchecked = report.layers->unchecked;
    if (!tensors.empty()) {
      ++report.layers->agreeing;
      unchecked.clear();
      continue;
    }
    for (const Origin& node : nodes_of(program_.steps[step])) {
      if (!contains(transformed(unchecked, std::mem_fn(&Origin::str)), node.str()))
        unchecked.push_back(node);
    }
  }

  const Tensors as_in_graph = transformed(sequence(0, outputs.size()), [&](int k) {
    return copied_as(graph_->outputs()[k].value.type(), outputs[k].bytes());
  });
  for (int k = 0; k < outputs.size(); ++k) {
    report.outputs.push_back(summarize(reference_, k, as_in_graph));
    report.outputs.back().name = program_.outputs[k].name;
    if (report.failure) continue;
    if (auto difference = compare(k, as_in_graph[k])) report.failure = {difference};
  }
  if (!error.empty()) report.failure = {.error = error};
  return report;
}

}  // namespace ingot::verify
