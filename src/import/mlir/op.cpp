#include "import/mlir/op.hpp"

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "graph/call_function.hpp"
#include "graph/not_static.hpp"
#include "import/mlir/elements.hpp"

namespace ingot::mlir {

Exprs ScalarRegion::operator()(const Exprs& parameters) const {
  std::unordered_map<Value, Expr> known;
  const auto of = [&](Value x) { return known.at(x); };
  const std::vector<int> uses = count_uses(*graph_);
  for (const Node& node : graph_->nodes()) {
    if (uses[node.id] == 0) continue;
    const auto* fixed = node.as<prim::Constant>();
    const auto* moved = node.as<prim::View>();
    if (const auto* input = node.as<prim::Input>()) {
      known.emplace(Value(&node, 0), parameters[input->position]);
    } else if (fixed && fixed->tensor.size() == 1) {
      known.emplace(Value(&node, 0), parameters[0].literal(get_element(fixed->tensor, 0)));
    } else if (moved && !moved->fill) {
      known.emplace(Value(&node, 0), of(node.operands[0]));
    } else if (const auto* mapped = node.as<prim::Map>()) {
      known.emplace(Value(&node, 0),
                    call_function(mapped->function, transformed(node.operands, of))[0]);
    } else {
      fail("its region may only compute with scalars");
    }
  }
  return transformed(graph_->outputs(), [&](const NamedValue& x) { return of(x.value); });
}

Values ScalarRegion::map(const Values& operands) const {
  return transformed(sequence(0, graph_->outputs().size()), [&](int k) {
    return ingot::map(operands, [&](const Exprs& e) { return (*this)(e)[k]; });
  });
}

bool ScalarRegion::uses(int result, int parameter) const {
  return sources_of(*graph_, {graph_->outputs()[result].value}).inputs.contains(parameter);
}

std::optional<ScalarOp> ScalarRegion::operation_of(int result) const {
  using enum ScalarOp;
  const Node& node = graph_->outputs()[result].value.node();
  const auto* mapped = node.as<prim::Map>();
  const Values own{graph_->inputs()[result].value,
                   graph_->inputs()[graph_->outputs().size() + result].value};
  if (!mapped || mapped->function.steps.size() != 1 ||
      !std::ranges::is_permutation(node.operands, own))
    return std::nullopt;
  const ScalarOp op = mapped->function.steps[0].op;
  return contains(std::array{Add, Mul, Min, Max, And, Or}, op) ? std::optional(op) : std::nullopt;
}

void check_count(std::string_view what, size_t count, size_t expected) {
  if (count != expected) fail("the count of {} must be {}, but is {}", what, expected, count);
}

Axes checked_axes(const std::vector<int64_t>& axes, int rank) {
  return normalize_axes(transformed(axes,
                                    [&](int64_t axis) {
                                      if (axis < 0) fail("axis {} is negative", axis);
                                      return normalize_axis(axis, rank);
                                    }),
                        rank);
}

int Op::count_without_shapes() const {
  const Attribute* shapes = find("indices_of_shape_operands");
  return count() - (shapes ? integers(*shapes).size() : 0);
}

const Item& Op::input(int position) const {
  if (position >= count()) fail("operand {} is missing", position);
  if (!operands_[position].real)
    fail("operand {} must be a tensor, but is {}", position, operands_[position]);
  return operands_[position];
}

Value Op::real(int position) const {
  if (input(position).imag) fail("operand {} must not be complex", position);
  return input(position).real;
}

const Item& Op::scalar(int position) const {
  if (input(position).rank() != 0)
    fail("operand {} must have rank 0, but is {}", position, input(position));
  return input(position);
}

Items Op::alike(int begin, int end) const {
  const Shape& shape = input(begin).shape();
  return transformed(sequence(begin, end), [&](int i) { return with_shape(input(i), shape); });
}

Items Op::uniform(int expected) const {
  check_count("operands", count(), expected);
  for (int i = 1; i < count(); ++i) {
    if (input(i).dtype() != input(0).dtype())
      fail("{} and {} must have one element type", input(0), input(i));
  }
  return alike(0, count());
}

namespace {

Values elements_of(const Op& op, int position, size_t expected) {
  const Value x = op.real(position);
  if (!is_integer(x.dtype()) || product(x.shape()) != expected)
    fail("operand {} must hold {} integers, but is {}", position, expected, op.input(position));
  return transformed(sequence(0, expected), [&](int i) {
    return slice(reshape(x, {static_cast<int64_t>(expected)}), 0, i, 1);
  });
}

}  // namespace

Shape Op::integers_of(int position, size_t expected) const {
  return transformed(elements_of(*this, position, expected),
                     [](Value x) { return bind_integer(x, "an operand"); });
}

Shape Op::sizes_of(int position, size_t expected) const {
  return transformed(elements_of(*this, position, expected),
                     [](Value x) { return bind_dim(x, "a size"); });
}

const Type& Op::result_type(int position) const {
  if (position >= result_types_.size()) fail("it declares no result {}", position);
  const Type& type = result_types_[position];
  if (type.kind != Type::Kind::Tensor) fail("the type {} is not supported", printable(type.text));
  return type;
}

Shape Op::result_shape(int position) const {
  if (contains(result_type(position).shape, -1)) fail("its result must have a fixed shape");
  return to_shape(result_type(position).shape);
}

const Attribute* Op::find(Key key) const {
  const Attribute* found = syntax_.find(key.generic);
  return found || !key.own ? found : syntax_.find(key.own);
}

const Attribute& Op::attribute(Key key) const {
  if (!find(key)) fail("the attribute {} is missing", quote(key.generic));
  return *find(key);
}

std::vector<int64_t> Op::integers(const Attribute& attribute) const {
  constexpr int64_t kMostIntegers = 1 << 16;
  std::vector<int64_t> all;
  if (attribute.kind == Attribute::Kind::Word) {
    all = {parse_scalar(attribute.text, DType::I64).to_int()};
  } else if (attribute.kind == Attribute::Kind::List) {
    for (const Attribute& item : attribute.items) all = joined(std::move(all), integers(item));
  } else if (attribute.type && !is_float(attribute.type->element) &&
             !is_complex(attribute.type->element)) {
    const Tensor tensor =
        read_elements(attribute, *attribute.type, scope_.context().module, scope_.context().lines);
    const int64_t size = std::min(
        Tensor(tensor.dtype(), attribute.type->shape, nullptr, nullptr).size(), kMostIntegers);
    for (int64_t i = 0; i < size; ++i)
      all.push_back(get_element(tensor, i % tensor.size()).to_int());
  } else {
    fail("the attribute {} must hold integers", quote(attribute.name));
  }
  for (const int64_t x : all) {
    if (x < -kMaxElements || x > kMaxElements)
      fail("{} in the attribute {} is too large", x, quote(attribute.name));
  }
  return all;
}

std::vector<int64_t> Op::integers(Key key, size_t expected,
                                  std::optional<int64_t> otherwise) const {
  std::vector<int64_t> all =
      otherwise && !find(key) ? std::vector(expected, *otherwise) : integers(key);
  check_count(fmt::format("numbers in {}", quote(key.generic)), all.size(), expected);
  return all;
}

std::vector<int64_t> Op::positive(Key key, size_t expected,
                                  std::optional<int64_t> otherwise) const {
  std::vector<int64_t> all = integers(key, expected, otherwise);
  if (std::ranges::any_of(all, [](int64_t x) { return x < 1; }))
    fail("{} must be positive", quote(key.generic));
  return all;
}

Axes Op::axes(Key key, int rank) const {
  return find(key) ? checked_axes(integers(key), rank) : Axes();
}

int Op::axis(Key key, int rank, std::optional<int64_t> otherwise) const {
  return normalize_axis(integer(key, otherwise), rank);
}

std::string_view Op::word(Key key, size_t position) const {
  return find(key) ? find(key)->text : syntax_.word(position);
}

Item Op::constant_of(const Attribute& attribute, const Type& otherwise) const {
  const Type& type = attribute.type ? *attribute.type : otherwise;
  if (contains(type.shape, -1)) fail("a constant must have a fixed shape");
  const Context& context = scope_.context();
  const Value parts = constant(
      graph(), as_parts(attribute.kind == Attribute::Kind::Parameter
                            ? read_parameter(attribute, type, context.parameters, context.lines)
                            : read_elements(attribute, type, context.module, context.lines)));
  const Item x = is_complex(type.element) ? each(from_interleaved(parts), folded) : parts;
  return each(x, [&](Value part) { return broadcast_to(part, to_shape(type.shape)); });
}

const Region& Op::region(int position) const {
  if (position >= syntax_.regions.size()) fail("region {} is missing", position);
  return syntax_.regions[position];
}

ScalarRegion Op::scalar_region(const Region& region, const Items& like,
                               const Items* results) const {
  Body body(graph());
  const Items parameters = transformed(like, [&](const Item& x) {
    return each(x, [&](Value part) { return body.graph().add_input("", {part.dtype(), {}}); });
  });
  const Values given = leaves_of(Scope(scope_, &body).run(region, parameters));
  if (!body.captured().empty()) fail("its region may use only its arguments and constants");
  const auto scalar_type = [](Value x) { return TensorType{x.dtype(), {}}; };
  const std::vector<TensorType> wanted = results ? transformed(leaves_of(*results), scalar_type)
                                                 : std::vector{TensorType{DType::Bool, {}}};
  if (transformed(given, std::mem_fn(&Value::type)) != wanted)
    fail("its region must return {}", fmt::join(wanted, ", "));
  return ScalarRegion(body.finish(given));
}

}  // namespace ingot::mlir
