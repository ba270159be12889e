#include "graph/verifier.hpp"

#include <ranges>

#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/narrow_float.hpp"
#include "base/vectors.hpp"

namespace ingot {
namespace {

using Types = std::vector<TensorType>;

void check_variables(const Sym& x, const Shape& shape) {
  const Index allowed = index_variables(shape);
  for (const Sym& variable : variables(x)) {
    invariant(!variable.atom()->has_index || contains(allowed, variable),
              "an index uses only its node's variables");
  }
}

Types types_of(const std::vector<NamedValue>& values) {
  return transformed(values, [](const NamedValue& x) { return x.value.type(); });
}

struct Rules {
  const Values& operands;

  Types types() const { return transformed(operands, std::mem_fn(&Value::type)); }
  std::vector<DType> dtypes() const {
    return transformed(operands, [](Value x) { return x.dtype(); });
  }

  void check_one_shape(size_t from) const {
    invariant(operands.size() > from, "a node has its operands");
    for (const Value& x : part(operands, from)) {
      invariant(x.shape() == operands[from].shape(), "operands have one shape");
    }
  }

  Types operator()(const prim::Input& input) const { return {input.type}; }

  Types operator()(const prim::Constant& constant) const {
    return {{constant.tensor.dtype(), to_shape(constant.tensor.shape())}};
  }

  Types operator()(const prim::Iota& iota) const {
    check_variables(iota.value, iota.shape);
    return {{DType::I64, iota.shape}};
  }

  Types operator()(const prim::Map& map) const {
    check_one_shape(0);
    invariant(map.function.parameters == dtypes() && map.function.results.size() == 1,
              "a map's function takes its operands and has one result");
    return {{map.function.slot_type(map.function.results[0]), operands[0].shape()}};
  }

  Types operator()(const prim::Reduce& reduce) const {
    check_one_shape(0);
    const ScalarFunction& f = reduce.combiner;
    invariant(f.parameters == joined(dtypes(), dtypes()) &&
                  transformed(f.results, [&](int slot) { return f.slot_type(slot); }) == dtypes() &&
                  transformed(reduce.identity, [](Scalar x) { return x.dtype(); }) == dtypes(),
              "a reduction's combiner and identity have its operands' types");
    invariant(reduce.rank >= 0 && reduce.rank <= operands[0].rank(), "reduced axes exist");
    const Shape kept = part(operands[0].shape(), 0, operands[0].rank() - reduce.rank);
    return transformed(dtypes(), [&](DType dtype) { return TensorType{dtype, kept}; });
  }

  Types operator()(const prim::Scan& scan) const {
    (*this)(static_cast<const prim::Reduce&>(scan));
    invariant(scan.rank == 1 && operands.size() == 1, "a scan runs along one axis of one operand");
    return {operands[0].type()};
  }

  Types operator()(const prim::Sort& sort) const {
    check_one_shape(0);
    const ScalarFunction& f = sort.before;
    invariant(f.parameters == joined(dtypes(), dtypes()) && f.results.size() == 1 &&
                  f.slot_type(f.results[0]) == DType::Bool && operands[0].rank() > 0,
              "a sort compares two elements of its operands");
    Shape shape = operands[0].shape();
    shape.back() = sort.count;
    return {{DType::I64, shape}};
  }

  Types operator()(const prim::Contract& contract) const {
    invariant(operands.size() == 2 &&
                  (contract.widens || operands[0].dtype() == operands[1].dtype() ||
                   (operands[0].dtype() == DType::F32 &&
                    (operands[1].dtype() == DType::BF16 || operands[1].dtype() == DType::F16))),
              "a contraction has two operands of one type");
    const Shape& lhs = operands[0].shape();
    const Shape& rhs = operands[1].shape();
    const size_t shared = contract.batch_rank + contract.reduce_rank;
    invariant(shared <= lhs.size() && shared <= rhs.size(), "contracted axes exist");
    const size_t kept = lhs.size() - contract.reduce_rank;
    invariant(joined(part(lhs, 0, contract.batch_rank), part(lhs, kept)) == part(rhs, 0, shared),
              "a contraction's operands agree on the axes that they share");
    invariant(
        !contract.is_paired || (contract.packed() && lhs.end()[contract.widens ? -2 : -1] == 3),
        "a paired contraction is packed, and sums triples");
    invariant(!contract.is_folded || (contract.packed() && contract.widens),
              "a folded contraction is packed, and widens");
    const DType dtype = is_narrow_float(operands[0].dtype()) ? DType::F32 : operands[0].dtype();
    return {{contract.widens && !is_float(dtype) ? DType::I32 : dtype,
             joined(part(lhs, 0, kept), part(rhs, shared))}};
  }

  Types operator()(const prim::View& view) const {
    invariant(operands.size() == 1 && view.index.size() == operands[0].rank(),
              "a view indexes each axis of one operand");
    invariant(!view.fill || view.fill->dtype() == operands[0].dtype(),
              "a fill has its view's type");
    for (const Sym& x : view.index) check_variables(x, view.shape);
    return {{operands[0].dtype(), view.shape}};
  }

  Types operator()(const prim::Concat& concat) const {
    invariant(!operands.empty() && concat.axis < operands[0].rank(), "a concat's axis exists");
    const auto with_size = [&](TensorType type, const Sym& size) {
      type.shape.at(concat.axis) = size;
      return type;
    };
    Sym total;
    for (const Value& x : operands) {
      invariant(with_size(x.type(), 0) == with_size(operands[0].type(), 0),
                "a concat's parts differ along one axis only");
      invariant(!concat.together || x.type() == operands[0].type(),
                "parts that are computed together have one shape");
      total += x.dim(concat.axis);
    }
    return {with_size(operands[0].type(), total)};
  }

  /// The positions are the operands from `first` on, and have the shape of the second operand.
  void check_index(const std::vector<std::optional<Sym>>& index, size_t first) const {
    check_one_shape(1);
    const auto from_data = std::ranges::count_if(index, std::logical_not());
    invariant(index.size() == operands[0].rank() &&
                  part(dtypes(), first) == std::vector(from_data, DType::I64),
              "there is an expression or an int64 operand for each axis");
    for (const auto& x : index) check_variables(x.value_or(0), operands[1].shape());
  }

  Types operator()(const prim::Gather& gather) const {
    check_index(gather.index, 1);
    return {{operands[0].dtype(), operands[1].shape()}};
  }

  Types operator()(const prim::Scatter& scatter) const {
    check_index(scatter.index, 2);
    const ScalarFunction& f = scatter.combiner;
    invariant(f.parameters == part(dtypes(), 0, 2) && f.results.size() == 1 &&
                  f.slot_type(f.results[0]) == operands[0].dtype(),
              "a scatter combines an element with an update");
    return {operands[0].type()};
  }

  Types operator()(const prim::BindDim&) const {
    invariant(types() == Types{{DType::I64, {}}}, "a dimension is bound to an int64 of rank 0");
    return types();
  }

  /// Whether values of these types can stand as the results, from the first on.
  static bool fit(const Types& given, const prim::Control& control) {
    const auto same_size = [&](const Sym& size, const Sym& result) {
      return size == result || contains(control.bound, result);
    };
    return std::ranges::equal(given, part(control.results, 0, given.size()),
                              [&](const TensorType& type, const TensorType& result) {
                                return type.dtype == result.dtype &&
                                       std::ranges::equal(type.shape, result.shape, same_size);
                              });
  }

  Types operator()(const prim::If& choice) const {
    Types inputs{{DType::Bool, {}}};
    for (const auto& arm : choice.bodies) {
      inputs = joined(inputs, types_of(arm->inputs()));
      invariant(
          arm->outputs().size() == choice.results.size() && fit(types_of(arm->outputs()), choice),
          "an arm computes the results");
    }
    invariant(choice.bodies.size() == 2 && inputs == types(), "an if's operands fit its arms");
    return choice.results;
  }

  Types operator()(const prim::While& loop) const {
    Types next = types_of(loop.bodies.at(0)->outputs());
    for (TensorType& row : next | std::views::drop(loop.carried)) {
      row.shape.insert(row.shape.begin(), loop.count.value_or(loop.iteration));
    }
    invariant(fit(part(types(), 0, loop.carried), loop) && next.size() == loop.results.size() &&
                  fit(next, loop) &&
                  types_of(loop.bodies[0]->inputs()) ==
                      joined(part(loop.results, 0, loop.carried), part(types(), loop.carried)),
              "a loop's operands and results fit its body");
    invariant(loop.count || (loop.carried > 0 && loop.results[0] == TensorType{DType::Bool, {}}),
              "a loop has a count or a condition");
    return loop.results;
  }

  Types operator()(const prim::Extern& call) const { return call.results; }

  Types operator()(const prim::Call& call) const {
    invariant(types_of(call.body->inputs()) == types(),
              "a call's operands have the types of its body's inputs");
    return types_of(call.body->outputs());
  }
};

}  // namespace

Types infer_types(const Primitive& primitive, const Values& operands) {
  return std::visit(Rules{operands}, primitive);
}

void require_valid_shape(Graph& graph, const Shape& shape) {
  if (shape.size() > kMaxRank) fail("a rank of {} is past the limit of {}", shape.size(), kMaxRank);
  double elements = 1;
  for (const Sym& size : shape) {
    const int64_t least = range(size).low;
    if (least < 0) {
      graph.require_le(0, size, fmt::format("the shape {} has a negative size", shape_text(shape)));
    }
    elements *= std::max<int64_t>(least, 1);
  }
  if (elements > kMaxElements) fail("the shape {} has more than 2^40 elements", shape_text(shape));
}

}  // namespace ingot
