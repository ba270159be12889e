#include "graph/interpreter.hpp"

#include <cstring>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/index_walk.hpp"

namespace ingot {
namespace {

using Tensors = std::vector<Tensor>;

int64_t size_at(const Sym& size, const DimValues& dims) {
  return evaluate(size, [&](const Atom& dim) { return dims.at(dim.name); });
}

int64_t count(const std::vector<int64_t>& sizes) { return *product(to_shape(sizes)).constant(); }

void copy_element(const Tensor& to, int64_t to_position, const Tensor& from, int64_t position,
                  size_t size) {
  auto* target = static_cast<char*>(to.data()) + to_position * size;
  const auto* source = static_cast<const char*>(from.data()) + position * size;
  // A constant size lets the common case compile to one move.
  size == 4 ? std::memcpy(target, source, 4) : std::memcpy(target, source, size);
}

/// Fills the slots after the parameters.
void run(const ScalarFunction& function, std::vector<Scalar>& slots) {
  slots.resize(function.parameters.size());
  for (const auto& step : function.steps) {
    std::array<Scalar, 3> operands;
    std::ranges::transform(step.operands, operands.begin(), [&](int slot) { return slots[slot]; });
    slots.push_back(step.operands.empty()
                        ? step.literal
                        : apply(step.op, step.dtype(), {operands.data(), step.operands.size()}));
  }
}

/// The meaning of each primitive. `out` is allocated, and not empty.
struct Semantics {
  const Node& node;
  std::span<const Tensor> in;
  const DimValues& dims;
  Tensors& out;

  /// Fixes the dimensions in expressions of the result's index.
  IndexWalk walk(const Index& expressions) const {
    Bindings bindings =
        bind_all(index_variables(node.types[0].shape), index_variables(to_shape(out[0].shape())));
    for (const auto& [name, size] : dims) bindings.emplace_back(Sym::dim(name), size);
    return {out[0].shape(), substitute(expressions, bindings)};
  }

  void operator()(const prim::Iota& iota) const {
    IndexWalk at = walk({iota.value});
    for (int64_t& element : out[0].elements<int64_t>()) {
      element = at[0];
      at.advance();
    }
  }

  void operator()(const prim::Map& map) const {
    std::vector<Scalar> slots(in.size());
    for (int64_t i = 0; i < out[0].size(); ++i) {
      for (size_t k = 0; k < in.size(); ++k) slots[k] = get_element(in[k], i);
      run(map.function, slots);
      set_element(out[0], i, slots[map.function.results[0]]);
    }
  }

  void operator()(const prim::Reduce& reduce) const {
    const int64_t length = in[0].size() / out[0].size();
    const ScalarFunction& f = reduce.combiner;
    const bool float_sum = in.size() == 1 && is_float(in[0].dtype()) && f.steps.size() == 1 &&
                           f.steps[0].op == ScalarOp::Add;
    std::vector<Scalar> slots(2 * in.size());
    for (int64_t i = 0; i < out[0].size(); ++i) {
      std::vector<Scalar> accumulators = reduce.identity;
      if (float_sum) {
        double sum = accumulators[0].to_double();
        for (int64_t j = 0; j < length; ++j) sum += get_element(in[0], i * length + j).to_double();
        accumulators[0] = Scalar(in[0].dtype(), sum);
      }
      for (int64_t j = 0; j < length && !float_sum; ++j) {
        for (size_t k = 0; k < in.size(); ++k) {
          slots[k] = accumulators[k];
          slots[in.size() + k] = get_element(in[k], i * length + j);
        }
        run(f, slots);
        for (size_t k = 0; k < in.size(); ++k) accumulators[k] = slots[f.results[k]];
      }
      for (size_t k = 0; k < in.size(); ++k) set_element(out[k], i, accumulators[k]);
    }
  }

  template <typename Sum>
  void multiply(const prim::Contract& contract) const {
    const auto widened = [](const Tensor& tensor) {
      std::vector<Sum> elements(tensor.size());
      for (int64_t i = 0; i < tensor.size(); ++i) {
        const Scalar x = get_element(tensor, i);
        elements[i] = std::is_integral_v<Sum> ? static_cast<Sum>(x.to_int())
                                              : static_cast<Sum>(x.to_double());
      }
      return elements;
    };
    const std::vector<Sum> lhs = widened(in[0]);
    const std::vector<Sum> rhs = widened(in[1]);
    const int shared = contract.batch_rank + contract.reduce_rank;
    const int64_t depth = count(part(in[1].shape(), contract.batch_rank, shared));
    const int64_t columns = count(part(in[1].shape(), shared));
    const int64_t rows = out[0].size() / columns;
    const int64_t rows_in_batch = rows / count(part(in[1].shape(), 0, contract.batch_rank));
    for (int64_t m = 0; m < rows; ++m) {
      const Sum* matrix = rhs.data() + m / rows_in_batch * depth * columns;
      std::vector<Sum> sums(columns);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t n = 0; n < columns; ++n)
          sums[n] += lhs[m * depth + k] * matrix[k * columns + n];
      }
      for (int64_t n = 0; n < columns; ++n) {
        set_element(out[0], m * columns + n, Scalar(out[0].dtype(), sums[n]));
      }
    }
  }

  void operator()(const prim::Contract& contract) const {
    is_float(out[0].dtype()) ? multiply<double>(contract) : multiply<uint64_t>(contract);
  }

  void operator()(const prim::View& view) const {
    const Shape& source = node.operands[0].shape();
    Index expressions{linearize(view.index, source)};
    for (size_t axis = 0; view.fill && axis < source.size(); ++axis) {
      for (const Sym& margin : {view.index[axis], source[axis] - 1 - view.index[axis]}) {
        if (!provably_le(0, margin)) expressions.push_back(margin);
      }
    }
    IndexWalk at = walk(expressions);
    const size_t size = size_of(out[0].dtype());
    for (int64_t i = 0; i < out[0].size(); ++i, at.advance()) {
      bool inside = true;
      for (size_t margin = 1; margin < expressions.size(); ++margin) inside &= at[margin] >= 0;
      if (!inside) {
        set_element(out[0], i, *view.fill);
        continue;
      }
      const int64_t position = at[0];
      invariant(position >= 0 && position < in[0].size(), "a view stays inside its operand");
      copy_element(out[0], i, in[0], position, size);
    }
  }

  void operator()(const prim::Concat& concat) const {
    const int64_t rows = count(part(out[0].shape(), 0, concat.axis));
    auto next = out[0].bytes().begin();
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& x : in) {
        const size_t length = x.byte_size() / rows;
        next = std::ranges::copy(x.bytes().subspan(row * length, length), next).out;
      }
    }
  }

  void operator()(const prim::Gather& gather) const {
    IndexWalk at = walk(transformed(gather.index, [](const auto& x) { return x.value_or(0); }));
    for (int64_t i = 0; i < out[0].size(); ++i, at.advance()) {
      int64_t position = 0;
      for (size_t axis = 0, operand = 1; axis < gather.index.size(); ++axis) {
        const int64_t size = in[0].shape()[axis];
        const int64_t index = gather.index[axis] ? at[axis] : in[operand++].elements<int64_t>()[i];
        if (index < 0 || index >= size) fail("an index is out of range for a size of {}", size);
        position = position * size + index;
      }
      copy_element(out[0], i, in[0], position, size_of(out[0].dtype()));
    }
  }

  void operator()(const auto&) const { bug("this primitive computes nothing"); }
};

Tensors run(const Graph& graph, std::span<const Tensor> inputs, const DimValues& dims) {
  std::vector<int> uses_left = count_uses(graph);
  std::vector<Tensors> results(graph.nodes().size());
  const auto consume = [&](Value x) {
    Tensor tensor = results[x.node().id][x.result()];
    if (--uses_left[x.node().id] == 0) results[x.node().id].clear();
    return tensor;
  };
  for (const Node& node : graph.nodes()) {
    if (uses_left[node.id] == 0) continue;
    const auto* input = node.as<prim::Input>();
    const auto compute = [&] { return interpret(node, transformed(node.operands, consume), dims); };
    // The nodes of a composite's body name the same origin themselves.
    results[node.id] = input                   ? Tensors{inputs[input->position]}
                       : node.as<prim::Call>() ? compute()
                                               : at_origin(node, compute);
  }
  return transformed(graph.outputs(), [&](const NamedValue& x) { return consume(x.value); });
}

DimValues bind_dims(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs().size()) {
    fail("expected {} inputs, got {}", graph.inputs().size(), inputs.size());
  }
  DimValues dims;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, value] = graph.inputs()[i];
    bool fits = inputs[i].dtype() == value.dtype() && inputs[i].shape().size() == value.rank();
    for (int axis = 0; fits && axis < value.rank(); ++axis) {
      const int64_t size = inputs[i].shape()[axis];
      if (const Atom* dim = value.dim(axis).atom()) dims.emplace(dim->name, size);
      fits = size_at(value.dim(axis), dims) == size;
    }
    if (!fits) {
      fail("input {} must be {}, not {}", quote(name), value.type(),
           TensorType{inputs[i].dtype(), to_shape(inputs[i].shape())});
    }
  }
  return dims;
}

}  // namespace

Tensors interpret(const Graph& graph, std::span<const Tensor> inputs) {
  const DimValues dims = bind_dims(graph, inputs);
  for (const Requirement& requirement : graph.requirements()) {
    if (size_at(requirement.non_negative, dims) < 0) fail("{}", requirement.message);
  }
  return run(graph, inputs, dims);
}

Tensors interpret(const Node& node, std::span<const Tensor> operands, const DimValues& dims) {
  if (const auto* constant = node.as<prim::Constant>()) return {constant->tensor};
  if (const auto* call = node.as<prim::Call>()) return run(*call->body, operands, dims);
  Tensors results = transformed(node.types, [&](const TensorType& type) {
    return Tensor(type.dtype,
                  transformed(type.shape, [&](const Sym& x) { return size_at(x, dims); }));
  });
  if (results[0].size() > 0) std::visit(Semantics{node, operands, dims, results}, node.primitive);
  return results;
}

}  // namespace ingot
