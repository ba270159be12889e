#include "nn/tracing.hpp"

#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "base/limits.hpp"
#include "ops/quantized/gguf_blocks.hpp"
#include "rewrite/partition.hpp"

namespace ingot::nn {
namespace {

thread_local std::shared_ptr<Trace::State> active;
std::function<Place()> locator;

/// Gives a variable a value until the end of the scope.
template <typename T>
class Assignment {
 public:
  Assignment(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  ~Assignment() { variable_ = std::move(old_); }
  Assignment(const Assignment&) = delete;
  Assignment& operator=(const Assignment&) = delete;

 private:
  T& variable_;
  T old_;
};

Place place_of(std::source_location place) {
  return locator ? locator() : Place{place.file_name(), static_cast<int>(place.line())};
}

TensorType type_of(const Shape& shape) {
  if (is_complex(shape.dtype()))
    fail("{} can't be traced; write complex numbers as two arrays", shape);
  return {shape.dtype(), sizes_of(shape.dims())};
}

Array make_array(Array::State state) {
  return Array(std::make_shared<const Array::State>(std::move(state)));
}

Arrays add_arguments(Graph& graph, const std::vector<Argument>& arguments) {
  std::set<std::string> names;
  return transformed(arguments, [&](const Argument& x) {
    const std::string name = x.name.empty() ? fmt::format("input{}", names.size()) : x.name;
    if (!names.insert(name).second || name.find(':') != std::string::npos)
      fail("{} can't name an argument: names differ, and have no colon", quote(name));
    for (const Sym& size : sizes_of(x.shape.dims())) {
      if (!size.is_constant() && !(size.atom() && size.atom()->is_variable()))
        fail("the argument {} is {}, but each size must be a number or a name", quote(name),
             x.shape);
    }
    return wrap(graph.add_input(name, type_of(x.shape)), x.shape.tags());
  });
}

/// A name that no argument has could get no value.
void check_sizes_are_known(const Graph& graph) {
  std::unordered_set<Sym> known;
  for (const NamedValue& input : graph.inputs())
    known.insert(input.value.shape().begin(), input.value.shape().end());
  const auto check = [&](const Sym& expression) {
    for (const Sym& x : expression.is_constant() ? Sizes() : variables(expression)) {
      if (!x.atom()->has_index && !known.contains(x))
        fail("no argument has the size {}", quote(x.str()));
    }
  };
  for (const Node& node : graph.nodes()) {
    if (const auto* bind = node.as<prim::BindDim>()) known.insert(bind->dim);
    if (const auto* iota = node.as<prim::Iota>()) check(iota->value);
    for (const TensorType& type : node.types) std::ranges::for_each(type.shape, check);
  }
  for (const Requirement& requirement : graph.requirements()) check(requirement.non_negative);
}

}  // namespace

void set_locator(std::function<Place()> locate) { locator = std::move(locate); }

Trace::State& current_trace() {
  if (!active) fail("arrays are computed with only inside a function that is being compiled");
  return *active;
}

const Array::State& Array::state() const {
  if (!state_) fail("an array is missing");
  return *state_;
}

const Shape& Array::shape() const { return state().shape; }

Array Array::tagged(const Tags& tags, std::source_location place) const {
  State copy = state();
  copy.shape = with_context(
      [&] { return fmt::format("{}:{}", printable(place_of(place).file), place_of(place).line); },
      [&] { return shape().tagged(tags); });
  return make_array(std::move(copy));
}

Array weight(const std::string& name, const Shape& shape) {
  if (!product(type_of(shape).shape).is_constant())
    fail("the weight {} is {}, but its sizes must be numbers", quote(name), shape);
  return make_array({.shape = shape, .weight = name});
}

Array constant(const Tensor& tensor) {
  const Tensor copy(type_of(Shape(tensor)).dtype, tensor.shape());
  std::ranges::copy(tensor.bytes(), copy.bytes().begin());
  return make_array({.shape = Shape(tensor), .elements = copy});
}

Value value_of(const Array& x) {
  Trace::State& trace = current_trace();
  const Array::State& state = x.state();
  if (state.trace && state.trace != active)
    fail("an array from another compile is used in this one");
  if (state.trace) return state.value;
  const auto marked = [&](Value y) {
    return state.sharded_axis ? mark_sharded(y, *state.sharded_axis) : y;
  };
  if (state.blocks) return marked(dequantize_gguf(value_of(state.bytes_of_blocks), *state.blocks));
  if (state.elements) return marked(ingot::constant(trace.graph, *state.elements));
  Value& weight = trace.weights[state.weight];
  if (!weight) weight = trace.graph.add_input(state.weight, type_of(state.shape), true);
  if (weight.type() != type_of(state.shape))
    fail("the weight {} is both {} and {}", quote(state.weight), weight.type(), state.shape);
  return marked(weight);
}

Array shard(const Operand& x, const Axis& axis) {
  Array::State copy = x.array.state();
  if (!copy.trace) {
    copy.sharded_axis = copy.shape.position(axis);
    return make_array(std::move(copy));
  }
  return operation("shard", {x}, [&] {
    return wrap(mark_sharded(value_of(x.array), copy.shape.position(axis)), copy.shape.tags());
  });
}

Array wrap(Value value, Tags tags) {
  Dims dims;
  for (const Sym& size : value.shape()) {
    const std::string& tag = tags.at(dims.size());
    dims.emplace_back(std::ranges::count(dims, tag, &Dim::tag) > 0 ? "" : tag, Size(size));
  }
  return make_array({{value.dtype(), std::move(dims)}, active, value});
}

Array in_blocks(const Array& bytes, const GgufType& type) {
  Dims dims = bytes.shape().dims();
  dims.back().size = dims.back().size / type.bytes * type.elements;
  return make_array({.shape = {DType::F32, dims}, .blocks = &type, .bytes_of_blocks = bytes});
}

Sizes sizes_of(const Dims& dims) {
  return transformed(dims, [](const Dim& x) { return x.size.expression(); });
}

Axes positions_of(const Shape& shape, const AxisList& axes) {
  return normalize_axes(transformed(axes, [&](const Axis& x) { return shape.position(x); }),
                        shape.rank());
}

void in_operation(std::string_view name, const std::vector<Operand>& operands,
                  const std::function<void()>& build) {
  if (active && active->depth > 0) return build();
  const Place place = place_of(operands.empty() ? std::source_location() : operands[0].place);
  const auto describe = [&] {
    std::vector<std::string> shapes;
    for (const Operand& x : operands) {
      if (x.array) shapes.push_back(x.array.shape().str());
    }
    return fmt::format("{}:{}: {}{}{}", printable(place.file), place.line, printable(name),
                       shapes.empty() ? "" : " of ", fmt::join(shapes, " and "));
  };
  with_context(describe, [&] {
    Trace::State& trace = current_trace();
    if (trace.graph.nodes().size() > kMaxNodes)
      fail("the function has more than {} operations", kMaxNodes);
    // The folder is left out, so that it changes no artifact.
    const std::string file = std::filesystem::path(place.file).filename();
    trace.graph.set_origin(std::make_shared<const Origin>(
        Origin{fmt::format("{}:{}", file, place.line), std::string(name)}));
    const Assignment inside(trace.depth, 1);
    build();
  });
}

Array assign(const Operand& argument, const Operand& next) {
  return operation("assign", {argument, next}, [&] {
    const Value old = value_of(argument.array);
    if (!old.node().as<prim::Input>() || old.node().is_fixed)
      fail("only an argument of the function can be assigned to");
    if (next.array.dtype() != old.dtype()) fail("their types differ");
    const Value value = spread_over(next.array, argument.array.shape().dims());
    if (!current_trace().assigned.emplace(old.node().as<prim::Input>()->position, value).second)
      fail("the argument has been assigned to already");
    return wrap(value, argument.array.shape().tags());
  });
}

Trace::Trace(const Function& function, const std::vector<Argument>& arguments)
    : state_(std::make_shared<State>()) {
  if (arguments.size() < function.fewest || arguments.size() > function.most)
    fail("the function takes {} arguments, and is given {}",
         std::clamp(arguments.size(), function.fewest, function.most), arguments.size());
  const Assignment tracing(active, state_);
  Graph& graph = state_->graph;
  for (const Array& output : function.call(add_arguments(graph, arguments))) {
    graph.add_output(fmt::format("output{}", graph.outputs().size()), value_of(output));
    state_->outputs.push_back(output.shape());
  }
  for (const auto& [position, next] : state_->assigned)
    graph.add_update(graph.inputs()[position].value, next);
  check_sizes_are_known(graph);
}

const std::vector<Shape>& Trace::outputs() const { return state_->outputs; }

}  // namespace ingot::nn
