#include "graph/graph.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/ops.hpp"
#include "graph/verifier.hpp"

namespace ingot {
namespace {

constexpr size_t kSmallConstantBytes = 256;

std::string_view as_text(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.byte_size()};
}

/// Tells apart enough of the nodes that share operands to keep look-ups short.
size_t hash_node(const Primitive& primitive, const Values& operands) {
  size_t hash = primitive.index();
  const auto mix = [&](size_t value) { hash = hash * 1000003 + value; };
  for (const Value& operand : operands) mix(std::hash<Value>()(operand));
  std::visit(Overloaded{
                 [&](const prim::Input& input) { mix(input.position); },
                 [&](const prim::Constant& constant) {
                   mix(constant.tensor.byte_size() <= kSmallConstantBytes
                           ? std::hash<std::string_view>()(as_text(constant.tensor))
                           : std::hash<void*>()(constant.tensor.data()));
                 },
                 [&](const prim::Iota& iota) { mix(iota.value.hash()); },
                 [&](const prim::Map& map) {
                   for (const auto& step : map.function.steps) mix(step.literal.bits());
                 },
                 [&](const prim::View& view) {
                   for (const Sym& x : joined(view.shape, view.index)) mix(x.hash());
                 },
                 [](const auto&) {},
             },
             primitive);
  return hash;
}

}  // namespace

bool prim::Constant::operator==(const Constant& other) const {
  if (tensor.dtype() != other.tensor.dtype() || tensor.shape() != other.tensor.shape())
    return false;
  return tensor.data() == other.tensor.data() ||
         (tensor.byte_size() <= kSmallConstantBytes && as_text(tensor) == as_text(other.tensor));
}

const Sym& Value::dim(int axis) const { return shape()[normalize_axis(axis, rank())]; }

Value Value::literal(Scalar value) const { return constant(graph(), value); }

Value Value::apply(ScalarOp op, DType type, std::span<const Value> operands) {
  return map({operands.begin(), operands.end()},
             [&](const Exprs& elements) { return Expr::apply(op, type, elements); });
}

std::string Origin::str() const {
  return fmt::format("node {} ({})", quote(name), printable(op_type));
}

Values Node::results() const {
  return transformed(sequence(0, types.size()), [&](int result) { return Value(this, result); });
}

Value Graph::add_input(std::string name, TensorType type) {
  const Value value(&add(prim::Input{static_cast<int>(inputs_.size()), std::move(type)}, {}), 0);
  inputs_.push_back({std::move(name), value});
  return value;
}

void Graph::add_output(std::string name, Value value) {
  invariant(&value.graph() == this, "an output belongs to its graph");
  outputs_.push_back({std::move(name), value});
}

const Node& Graph::add(Primitive primitive, Values operands) {
  for (const Value& operand : operands) {
    invariant(operand && &operand.graph() == this, "an operand belongs to its node's graph");
  }
  const size_t hash = hash_node(primitive, operands);
  for (auto [entry, end] = nodes_by_hash_.equal_range(hash); entry != end; ++entry) {
    const Node& known = *entry->second;
    if (known.operands == operands && known.primitive == primitive) return known;
  }
  std::vector<TensorType> types = infer_types(primitive, operands);
  for (const TensorType& type : types) require_valid_shape(*this, type.shape);
  nodes_.push_back({this, static_cast<int>(nodes_.size()), std::move(primitive),
                    std::move(operands), std::move(types), origin_});
  nodes_by_hash_.emplace(hash, &nodes_.back());
  return nodes_.back();
}

void Graph::require_le(const Sym& a, const Sym& b, std::string_view why) {
  if (provably_le(a, b)) return;
  if (provably_lt(b, a)) fail("{}", why);
  add_requirement({b - a, origin_ ? fmt::format("{}: {}", *origin_, why) : std::string(why)});
}

void Graph::require_equal(const Sym& a, const Sym& b, std::string_view why) {
  require_le(a, b, why);
  require_le(b, a, why);
}

void Graph::add_requirement(Requirement requirement) {
  if (required_.insert(requirement.non_negative).second) {
    requirements_.push_back(std::move(requirement));
  }
}

Value behind_views(Value x) {
  while (x.node().as<prim::View>()) x = x.node().operands[0];
  return x;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes().size());
  for (const NamedValue& output : graph.outputs()) ++uses[output.value.node().id];
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (uses[node->id] == 0) continue;
    for (const Value& operand : node->operands) ++uses[operand.node().id];
  }
  return uses;
}

}  // namespace ingot
