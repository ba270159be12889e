#include "graph/static_values.hpp"

#include "base/vectors.hpp"
#include "graph/interpreter.hpp"

namespace ingot {
namespace {

using MaybeSym = std::optional<Sym>;

constexpr int64_t kMaxSymbolicElements = 1024;
/// No shape or attribute needs more, and a tiny file must not make Ingot build a huge tensor.
constexpr int64_t kMaxComputedElements = int64_t{1} << 26;

bool is_fixed(const Shape& shape) { return std::ranges::all_of(shape, &Sym::is_constant); }

bool uses_dims(const Node& node) {
  Index expressions;
  for (const TensorType& type : node.types) expressions = joined(expressions, type.shape);
  std::visit(Overloaded{
                 [&](const prim::Iota& iota) { expressions.push_back(iota.value); },
                 [&](const prim::View& view) { expressions = joined(expressions, view.index); },
                 [&](const prim::Gather& gather) {
                   for (const MaybeSym& x : gather.index) expressions.push_back(x.value_or(0));
                 },
                 [&](const prim::Call& call) {
                   for (const auto& [name, x] : call.attributes)
                     expressions = joined(expressions, x);
                 },
                 [](const auto&) {},
             },
             node.primitive);
  return std::ranges::any_of(expressions, [](const Sym& x) {
    return std::ranges::any_of(variables(x), [](const Sym& v) { return !v.atom()->has_index; });
  });
}

/// Calls `visit` on `root` after those of its ancestors that are `pending`, without recursion.
void visit_ancestors(Value root, const std::function<bool(Value)>& pending,
                     const std::function<void(Value)>& visit) {
  std::vector<std::pair<Value, bool>> stack{{root, false}};
  while (!stack.empty()) {
    const auto [value, operands_done] = stack.back();
    stack.pop_back();
    if (!pending(value)) continue;
    if (operands_done) {
      visit(value);
      continue;
    }
    stack.emplace_back(value, true);
    for (const Value& operand : value.node().operands) stack.emplace_back(operand, false);
  }
}

bool is_small_integer(Value x) {
  return !is_float(x.dtype()) && is_fixed(x.shape()) &&
         *product(x.shape()).constant() <= kMaxSymbolicElements;
}

MaybeSym decide(bool provably_true, bool provably_false) {
  return provably_true || provably_false ? MaybeSym(provably_true) : std::nullopt;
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
  const auto apart = [&] { return provably_lt(a, b) || provably_lt(b, a); };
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
    case ScalarOp::Equal: return decide(a == b, apart());
    case ScalarOp::NotEqual: return decide(apart(), a == b);
    case ScalarOp::Less: return decide(provably_lt(a, b), provably_le(b, a));
    case ScalarOp::LessEqual: return decide(provably_le(a, b), provably_lt(b, a));
    // Exporters keep sizes in int32 too, and count on them to fit.
    case ScalarOp::Cast:
      return type == DType::I64 || type == DType::I32 ? MaybeSym(a) : std::nullopt;
    default: return std::nullopt;
  }
}

/// Unknown slots are empty; they matter only if a result needs them.
std::vector<MaybeSym> run(const ScalarFunction& function, std::vector<MaybeSym> slots) {
  for (const auto& step : function.steps) {
    const std::vector<MaybeSym> operands = picked(slots, step.operands);
    MaybeSym& result = slots.emplace_back();
    if (is_float(step.dtype())) continue;
    if (operands.empty()) {
      result = step.literal.to_int();
    } else if (step.op == ScalarOp::Select) {
      if (operands[0]) result = operands[*operands[0] == 0 ? 2 : 1];
    } else if (!contains(operands, std::nullopt)) {
      const auto known = transformed(operands, [](const MaybeSym& x) { return *x; });
      if (!is_fixed(known)) {
        result = apply_to_sizes(step.op, step.dtype(), known);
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
  const std::vector<std::vector<Sym>>& in;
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
    return run(map.function,
               transformed(in, [&](const auto& x) { return MaybeSym(x[position]); }))[0];
  }

  MaybeSym operator()(const prim::Reduce& reduce) const {
    const int64_t length = in[0].size() / *product(value.shape()).constant();
    auto results = transformed(reduce.identity, [](Scalar x) { return MaybeSym(x.to_int()); });
    for (int64_t j = position * length; j < (position + 1) * length; ++j) {
      for (const auto& operand : in) results.emplace_back(operand[j]);
      results = run(reduce.combiner, results);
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
                  return x ? here(*x) : in[operand++][position];
                }));
  }

  MaybeSym operator()(const auto&) const { return std::nullopt; }
};

}  // namespace

bool StaticValues::is_constant(Value value) {
  while (constant_nodes_.size() <= value.node().id) {
    const Node& node = value.graph().nodes()[constant_nodes_.size()];
    constant_nodes_.push_back(
        !node.as<prim::Input>() &&
        std::ranges::all_of(node.operands, [&](Value x) { return constant_nodes_[x.node().id]; }) &&
        !uses_dims(node));
  }
  return constant_nodes_[value.node().id];
}

std::optional<Tensor> StaticValues::tensor(Value value) {
  if (!is_constant(value)) {
    // Part of a shape can be constant though the whole isn't.
    const Integers elements = integers(value);
    if (!elements || !is_fixed(*elements)) return std::nullopt;
    Tensor result(value.dtype(), transformed(value.shape(), std::mem_fn(&Sym::constant_term)));
    for (int64_t i = 0; i < result.size(); ++i) {
      set_element(result, i, Scalar(value.dtype(), (*elements)[i].constant_term()));
    }
    return result;
  }
  const auto known = [&](Value x) { return tensors_.at(&x.node())[x.result()]; };
  visit_ancestors(
      value, [&](Value x) { return !tensors_.contains(&x.node()); },
      [&](Value x) {
        if (!x.node().as<prim::Constant>() &&
            *product(x.shape()).constant() > kMaxComputedElements) {
          fail("a shape or attribute depends on a computed {}, which is too large", x.type());
        }
        tensors_[&x.node()] = interpret(x.node(), transformed(x.node().operands, known), {});
      });
  return known(value);
}

std::optional<std::vector<Sym>> StaticValues::integers(Value value) {
  visit_ancestors(
      value,
      [&](Value x) { return is_small_integer(x) && !is_constant(x) && !integers_.contains(x); },
      [&](Value x) { integers_[x] = derive_integers(x); });
  return operand_integers(value);
}

StaticValues::Integers StaticValues::operand_integers(Value value) {
  if (!is_small_integer(value)) return std::nullopt;
  if (!is_constant(value)) return integers_.at(value);
  const Tensor elements = *tensor(value);
  return transformed(sequence(0, elements.size()),
                     [&](int i) { return Sym(get_element(elements, i).to_int()); });
}

StaticValues::Integers StaticValues::derive_integers(Value value) {
  std::vector<std::vector<Sym>> operands;
  for (const Value& operand : value.node().operands) {
    Integers elements = operand_integers(operand);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  std::vector<Sym> result;
  for (int64_t i = 0; i < *product(value.shape()).constant(); ++i) {
    const MaybeSym element =
        std::visit(SymbolicElement{value, operands, i}, value.node().primitive);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

}  // namespace ingot
