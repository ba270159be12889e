#include "graph/eval/semantics.hpp"

#include <cstring>

#include "base/aligned.hpp"
#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/custom_operator.hpp"
#include "graph/eval/index_walk.hpp"

namespace ingot {
namespace {

int64_t count(const std::vector<int64_t>& sizes) { return *product(to_shape(sizes)).constant(); }

void copy_element(const Tensor& to, int64_t to_position, const Tensor& from, int64_t position,
                  size_t size) {
  auto* target = static_cast<char*>(to.data()) + to_position * size;
  const auto* source = static_cast<const char*>(from.data()) + position * size;
  // A constant size lets the common case compile to one move.
  size == 4 ? std::memcpy(target, source, 4) : std::memcpy(target, source, size);
}

/// Fills `count` consecutive elements from those at `position`, `position + step` and so on.
void copy_row(const Tensor& to, int64_t to_position, const Tensor& from, int64_t position,
              int64_t step, int64_t count) {
  const int64_t size = size_of(to.dtype());
  auto* target = static_cast<char*>(to.data()) + to_position * size;
  const auto* source = static_cast<const char*>(from.data()) + position * size;
  if (step == 1) {
    std::memcpy(target, source, count * size);
    return;
  }
  for (int64_t i = 0; i < count; ++i, target += size, source += step * size)
    size == 4 ? std::memcpy(target, source, 4) : std::memcpy(target, source, size);
}

void run(const ScalarFunction& function, std::vector<Scalar>& slots) {
  run_function(function, slots,
               [](size_t, std::span<const Scalar>, Scalar result) { return result; });
}

/// The meaning of each primitive. `out` is allocated, and not empty.
struct Semantics {
  const Node& node;
  std::span<const Tensor> in;
  const DimValues& dims;
  Tensors& out;

  /// Fixes the dimensions in expressions of the index of `tensor`, whose symbolic shape is given.
  IndexWalk walk(const Index& expressions, const Shape& shape, const Tensor& tensor) const {
    Bindings bindings = bind_all(index_variables(shape), index_variables(to_shape(tensor.shape())));
    for (const Sym& x : expressions) {
      for (const Sym& variable : variables(x)) {
        if (!variable.atom()->has_index) bindings.emplace_back(variable, size_at(variable, dims));
      }
    }
    return {tensor.shape(), substitute(expressions, bindings)};
  }
  IndexWalk walk(const Index& expressions) const {
    return walk(expressions, node.types[0].shape, out[0]);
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
    const bool float_sum = adds_floats(f);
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

  void operator()(const prim::Scan& scan) const {
    const int64_t length = in[0].shape().back();
    if (adds_floats(scan.combiner)) {
      double sum = 0;
      for (int64_t i = 0; i < out[0].size(); ++i) {
        if (i % length == 0) sum = scan.identity[0].to_double();
        sum += get_element(in[0], i).to_double();
        set_element(out[0], i, Scalar(out[0].dtype(), sum));
      }
      return;
    }
    std::vector<Scalar> slots;
    for (int64_t i = 0; i < out[0].size(); ++i) {
      slots = {i % length == 0 ? scan.identity[0] : get_element(out[0], i - 1),
               get_element(in[0], i)};
      run(scan.combiner, slots);
      set_element(out[0], i, slots[scan.combiner.results[0]]);
    }
  }

  void operator()(const prim::Sort& sort) const {
    std::vector<int64_t> order(in[0].shape().back());
    const int64_t kept = out[0].shape().back();
    std::vector<Scalar> slots;
    std::vector<int64_t> integers(orders_integers(sort.before) ? order.size() : 0);
    for (int64_t row = 0; row < out[0].size() / kept; ++row) {
      std::iota(order.begin(), order.end(), 0);
      for (size_t i = 0; i < integers.size(); ++i)
        integers[i] = get_element(in[0], row * order.size() + i).to_int();
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        if (!integers.empty()) return integers[a] < integers[b];
        slots.clear();
        for (const int64_t position : {a, b}) {
          for (const Tensor& key : in)
            slots.push_back(get_element(key, row * order.size() + position));
        }
        run(sort.before, slots);
        return slots[sort.before.results[0]].bits() != 0;
      });
      std::copy_n(order.begin(), kept, out[0].elements<int64_t>().begin() + row * kept);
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
    std::vector<Sum> rhs = widened(in[1]);
    const int shared = contract.batch_rank + contract.reduce_rank;
    const int64_t depth = count(part(in[1].shape(), contract.batch_rank, shared));
    const int64_t columns = count(part(in[1].shape(), shared));
    for (int64_t i = 0; contract.is_folded && i < in[1].size(); ++i)
      rhs[i] += i % columns % 2 == 1 && get_element(in[1], i - 1).to_int() < 0;
    const int64_t rows = out[0].size() / columns;
    const int64_t rows_in_batch = rows / count(part(in[1].shape(), 0, contract.batch_rank));
    for (int64_t m = 0; m < rows; ++m) {
      const Sum* matrix = rhs.data() + m / rows_in_batch * depth * columns;
      std::vector<Sum> sums(columns);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t n = 0; n < columns; ++n)
          sums[n] += lhs[m * depth + k] * matrix[k * columns + n];
      }
      const int64_t apart = contract.widens ? in[0].shape().back() : 1;
      for (int64_t k = 0; contract.is_paired && k < depth; ++k) {
        for (int64_t n = 0; k / apart % 3 == 0 && n < columns; ++n) {
          sums[n] += lhs[m * depth + k] * lhs[m * depth + k + apart] +
                     matrix[k * columns + n] * matrix[(k + apart) * columns + n];
        }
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
    // Packing a model's weights is mostly such views, so evenly spaced elements go a row at a time.
    const int64_t length = at.is_linear_along_rows() ? at.row_length() : 1;
    const auto is_inside = [&](int64_t ahead) {
      for (size_t margin = 1; margin < expressions.size(); ++margin) {
        if (at[margin] + ahead * at.step(margin) < 0) return false;
      }
      return true;
    };
    const auto check = [&](int64_t position) {
      invariant(position >= 0 && position < in[0].size(), "a view stays inside its operand");
      return position;
    };
    for (int64_t row = 0; row < out[0].size(); row += length, at.advance(length)) {
      const int64_t step = at.step(0);
      if (length > 1 && is_inside(0) && is_inside(length - 1)) {
        check(at[0] + (length - 1) * step);
        copy_row(out[0], row, in[0], check(at[0]), step, length);
        continue;
      }
      for (int64_t i = 0; i < length; ++i) {
        is_inside(i) ? copy_element(out[0], row + i, in[0], check(at[0] + i * step), size)
                     : set_element(out[0], row + i, *view.fill);
      }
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

  /// Calls `visit` with each position in the second operand, and that in the first which it
  /// selects.
  void follow(const std::vector<std::optional<Sym>>& index, size_t first_positions,
              const auto& visit) const {
    IndexWalk at = walk(transformed(index, [](const auto& x) { return x.value_or(0); }),
                        node.operands[1].shape(), in[1]);
    for (int64_t i = 0; i < in[1].size(); ++i, at.advance()) {
      int64_t position = 0;
      for (size_t axis = 0, operand = first_positions; axis < index.size(); ++axis) {
        const int64_t size = in[0].shape()[axis];
        const int64_t along = index[axis] ? at[axis] : in[operand++].elements<int64_t>()[i];
        if (along < 0 || along >= size) fail("an index is out of range for a size of {}", size);
        position = position * size + along;
      }
      visit(i, position);
    }
  }

  void operator()(const prim::Gather& gather) const {
    follow(gather.index, 1, [&](int64_t i, int64_t position) {
      copy_element(out[0], i, in[0], position, size_of(out[0].dtype()));
    });
  }

  void operator()(const prim::Scatter& scatter) const {
    std::vector<Scalar> slots;
    follow(scatter.index, 2, [&](int64_t i, int64_t position) {
      slots = {get_element(out[0], position), get_element(in[1], i)};
      run(scatter.combiner, slots);
      set_element(out[0], position, slots[scatter.combiner.results[0]]);
    });
  }

  void operator()(const auto&) const { bug("this primitive computes nothing"); }
};

}  // namespace

int64_t size_at(const Sym& size, const DimValues& dims) {
  return evaluate(size, [&](const Atom& dim) { return dims.at(dim.name); });
}

Tensor allocate(const TensorType& type, const DimValues& dims) {
  return {type.dtype, transformed(type.shape, [&](const Sym& x) { return size_at(x, dims); })};
}

bool adds_floats(const ScalarFunction& combiner) {
  // Importers may leave steps that nothing uses.
  if (combiner.parameters.size() != 2 || combiner.results[0] < 2) return false;
  const ScalarFunction::Step& last = combiner.steps[combiner.results[0] - 2];
  return last.op == ScalarOp::Add && is_float(last.dtype()) &&
         std::ranges::is_permutation(last.operands, std::array{0, 1});
}

bool orders_integers(const ScalarFunction& before) {
  const DType key = before.parameters[0];
  return before.parameters.size() == 2 && (key == DType::I32 || key == DType::I64) &&
         before.steps.size() == 1 && before.steps[0].op == ScalarOp::Less &&
         before.steps[0].operands == std::vector{0, 1} && before.results[0] == 2;
}

Tensors compute_elements(const Node& node, std::span<const Tensor> operands,
                         const DimValues& dims) {
  if (const auto* constant = node.as<prim::Constant>()) return {aligned(constant->tensor)};
  if (node.as<prim::Input>()) return {operands[0]};
  Tensors results = transformed(node.types, [&](const TensorType& x) { return allocate(x, dims); });
  if (const auto* call = node.as<prim::Extern>()) {
    call->custom->run(joined(Tensors(), operands, results));
    return results;
  }
  const Tensor& visited = node.as<prim::Scatter>() ? operands[1] : results[0];
  if (node.as<prim::Scatter>()) std::ranges::copy(operands[0].bytes(), results[0].bytes().begin());
  if (visited.size() > 0) std::visit(Semantics{node, operands, dims, results}, node.primitive);
  return results;
}

}  // namespace ingot
