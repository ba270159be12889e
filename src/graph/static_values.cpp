#include "graph/static_values.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/eval/interpreter.hpp"

namespace ingot {
namespace {

using MaybeSym = std::optional<Sym>;

constexpr int64_t kMaxSymbolicElements = 1024;

bool is_fixed(const Shape& shape) { return std::ranges::all_of(shape, &Sym::is_constant); }

bool is_small_integer(Value x) {
  return !is_float(x.dtype()) && is_fixed(x.shape()) &&
         *product(x.shape()).constant() <= kMaxSymbolicElements;
}

/// A condition is 0 or 1.
Sym is_below(const Sym& a, const Sym& b) {
  if (provably_lt(a, b)) return 1;
  return provably_le(b, a) ? 0 : min(max(b - a, 0), 1);
}

/// Truncating division, where the signs are known.
MaybeSym quotient(const Sym& a, const Sym& b) {
  if (!provably_le(1, b)) return std::nullopt;
  if (provably_le(0, a)) return a / b;
  return provably_le(a, 0) ? MaybeSym(-(-a / b)) : std::nullopt;
}

MaybeSym apply_to_sizes(ScalarOp op, DType type, const std::vector<Sym>& x) {
  const Sym& a = x[0];
  const Sym& b = x[x.size() / 2];

  switch (op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return max(a, -a);
    case ScalarOp::Min: return min(a, b);
    case ScalarOp::Max: return max(a, b);
    case ScalarOp::Div: return quotient(a, b);
    case ScalarOp::Rem: return quotient(a, b) ? MaybeSym(a - *quotient(a, b) * b) : std::nullopt;
    case ScalarOp::Equal: return 1 - is_below(a, b) - is_below(b, a);
    case ScalarOp::NotEqual: return is_below(a, b) + is_below(b, a);
    case ScalarOp::Less: return is_below(a, b);
    case ScalarOp::LessEqual: return 1 - is_below(b, a);
    case ScalarOp::Not: return type == DType::Bool ? MaybeSym(1 - a) : std::nullopt;
    case ScalarOp::And: return type == DType::Bool ? MaybeSym(min(a, b)) : std::nullopt;
    case ScalarOp::Or: return type == DType::Bool ? MaybeSym(max(a, b)) : std::nullopt;
    // Exporters keep sizes in int32 too, and count on them to fit.
    case ScalarOp::Cast:
      if (type == DType::Bool) return is_below(a, 0) + is_below(0, a);
      return type == DType::I64 || type == DType::I32 ? MaybeSym(a) : std::nullopt;
    default: return std::nullopt;
  }
}

/// Unknown slots are empty; they matter only if a result needs them.
std::vector<MaybeSym> run(const ScalarFunction& function, std::vector<MaybeSym> slots,
                          const LeastSizes& least) {
  for (const auto& step : function.steps) {
    const std::vector<MaybeSym> operands = picked(slots, step.operands);
    MaybeSym& result = slots.emplace_back();
    if (is_float(step.dtype())) continue;
    if (operands.empty()) {
      result = step.literal.to_int();
    } else if (step.op == ScalarOp::Select) {
      if (operands[0] && operands[0]->is_constant()) result = operands[*operands[0] == 0 ? 2 : 1];
    } else if (!contains(operands, std::nullopt)) {
      const auto known = transformed(operands, [](const MaybeSym& x) { return *x; });
      if (!is_fixed(known)) {
        result =
            apply_to_sizes(step.op, step.dtype(),
                           transformed(known, [&](const Sym& x) { return least.to_excess(x); }));
        if (result) result = least.from_excess(*result);
        continue;
      }
      const auto scalars = transformed(step.operands, [&](int slot) {
        return Scalar(function.slot_type(slot), slots[slot]->constant_term());
      });
      result = apply(step.op, step.dtype(), scalars).to_int();
    }
  }
  return picked(slots, function.results);
}

/// The element of a result at a fixed index, given all elements of the operands.
struct SymbolicElement {
  Value value;
  const std::vector<std::vector<MaybeSym>>& in;
  const LeastSizes& least;
  int64_t position;
  Index at = delinearize(position, value.shape());

  Sym here(const Sym& x) const {
    return substitute(x, bind_all(index_variables(value.shape()), at));
  }

  MaybeSym read(int operand, const Index& index, const MaybeSym& outside = std::nullopt) const {
    const Shape& shape = value.node().operands[operand].shape();
    if (!is_fixed(index)) return std::nullopt;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!provably_le(0, index[axis]) || !provably_lt(index[axis], shape[axis])) return outside;
    }
    return in[operand][*linearize(index, shape).constant()];
  }

  MaybeSym operator()(const prim::Iota& iota) const { return here(iota.value); }

  MaybeSym operator()(const prim::Map& map) const {
    return run(map.function, transformed(in, [&](const auto& x) { return x[position]; }), least)[0];
  }

  MaybeSym operator()(const prim::Reduce& reduce) const {
    const int64_t length = in[0].size() / *product(value.shape()).constant();
    auto results = transformed(reduce.identity, [](Scalar x) { return MaybeSym(x.to_int()); });
    for (int64_t j = position * length; j < (position + 1) * length; ++j) {
      for (const auto& operand : in) results.emplace_back(operand[j]);
      results = run(reduce.combiner, results, least);
    }
    return results[value.result()];
  }

  MaybeSym operator()(const prim::View& view) const {
    return read(0, transformed(view.index, [&](const Sym& x) { return here(x); }),
                view.fill ? MaybeSym(view.fill->to_int()) : std::nullopt);
  }

  MaybeSym operator()(const prim::Concat& concat) const {
    Index index = at;
    for (int operand = 0;; ++operand) {
      const Sym& size = value.node().operands[operand].dim(concat.axis);
      if (provably_lt(index[concat.axis], size)) return read(operand, index);
      index[concat.axis] += -size;
    }
  }

  MaybeSym operator()(const prim::Gather& gather) const {
    int operand = 1;
    return read(0, transformed(gather.index, [&](const MaybeSym& x) {
                  return x ? here(*x) : in[operand++][position].value_or(-1);
                }));
  }

  MaybeSym operator()(const auto&) const { return std::nullopt; }
};

/// Where an element comes from, if the value's node only moves it or widens it.
std::optional<std::pair<Value, Index>> moved_from(Value value, Index at) {
  const Node& node = value.node();
  if (const auto* view = node.as<prim::View>(); view && !view->fill) {
    return {
        {node.operands[0], substitute(view->index, bind_all(index_variables(view->shape), at))}};
  }
  if (const auto* concat = node.as<prim::Concat>()) {
    Sym& position = at[concat->axis];
    for (const Value& piece : node.operands) {
      if (provably_lt(position, piece.dim(concat->axis))) return {{piece, at}};
      if (!provably_le(piece.dim(concat->axis), position)) break;
      position += -piece.dim(concat->axis);
    }
  }
  const auto* map = node.as<prim::Map>();
  const bool widens = map && node.operands.size() == 1 && map->function.steps.size() == 1 &&
                      map->function.steps[0].op == ScalarOp::Cast && value.dtype() == DType::I64 &&
                      is_signed_integer(node.operands[0].dtype());
  if (widens) return {{node.operands[0], at}};
  return std::nullopt;
}

}  // namespace

std::optional<Tensor> StaticValues::tensor(Value value) {
  if (!value.node().is_constant) {
    // Part of a shape can be constant though the whole isn't.
    const auto elements = integers(value);
    if (!elements || !is_fixed(*elements)) return std::nullopt;
    Tensor result(value.dtype(), transformed(value.shape(), std::mem_fn(&Sym::constant_term)));
    for (int64_t i = 0; i < result.size(); ++i) {
      set_element(result, i, Scalar(value.dtype(), (*elements)[i].constant_term()));
    }
    return result;
  }
  const auto known = [&](Value x) { return tensors_.at(&x.node())[x.result()]; };
  // All is paid for first, so that a refusal is quick.
  std::vector<const Node*> missing;
  std::unordered_set<const Node*> seen;
  visit_ancestors(
      value, [&](Value x) { return !tensors_.contains(&x.node()) && !seen.contains(&x.node()); },
      [&](Value x) {
        seen.insert(missing.emplace_back(&x.node()));
        if (const auto* source = x.node().as<prim::Constant>()) budget_.earn(*source);
      });
  for (const Node* node : missing) {
    if (!budget_.spend(*node))
      fail("a shape or attribute depends on a computed {}, which is too large", node->types[0]);
  }
  for (const Node* node : missing)
    tensors_[node] = interpret(*node, transformed(node->operands, known));
  return known(value);
}

std::optional<std::vector<Sym>> StaticValues::integers(Value value) {
  const Integers elements = known_integers(value);
  if (!is_small_integer(value) || contains(elements, std::nullopt)) return std::nullopt;
  return transformed(elements, [](const MaybeSym& x) { return *x; });
}

std::variant<Sym, Value> StaticValues::element(Value value, int64_t position) {
  if (const Integers known = known_integers(value); !known.empty() && known[position]) {
    return *known[position];
  }
  Index at = delinearize(position, value.shape());
  while (auto source = moved_from(value, at)) std::tie(value, at) = *std::move(source);
  const Value scalar = view(value, {}, [&](const Index&) { return at; });
  if (const auto known = integers(scalar)) return known->front();
  return scalar;
}

StaticValues::Integers StaticValues::known_integers(Value value) {
  if (!is_small_integer(value)) return {};
  if (value.node().is_constant) {
    const Tensor elements = *tensor(value);
    return transformed(sequence(0, elements.size()),
                       [&](int i) { return MaybeSym(get_element(elements, i).to_int()); });
  }
  visit_ancestors(
      value,
      [&](Value x) {
        return is_small_integer(x) && !x.node().is_constant && !integers_.contains(x);
      },
      [&](Value x) { integers_[x] = derive_integers(x); });
  return integers_.at(value);
}

StaticValues::Integers StaticValues::derive_integers(Value value) {
  Integers result(*product(value.shape()).constant());
  if (!std::ranges::all_of(value.node().operands, is_small_integer)) return result;
  const auto operands =
      transformed(value.node().operands, [&](Value x) { return known_integers(x); });
  for (int64_t i = 0; i < result.size(); ++i) {
    result[i] =
        std::visit(SymbolicElement{value, operands, least_sizes_, i}, value.node().primitive);
    if (result[i] && complexity(*result[i]) > kMaxSizeComplexity) result[i].reset();
  }
  return result;
}

}  // namespace ingot
