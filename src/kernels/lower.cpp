#include "kernels/lower.hpp"

#include "base/vectors.hpp"
#include "kernels/nests/finite.hpp"
#include "kernels/sizes.hpp"
#include "lower/lowered_operator.hpp"
#include "lower/size_check.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot::kernels {
namespace {

/// Whether a buffer that is written shares memory with another.
loops::Register overlaps(lower::RunBuilder& run, const Definition& kernel,
                         const std::vector<Shape>& shapes, const lower::Addresses& arguments) {
  const auto start = [&](int i) { return run.address_of(arguments[i]); };
  const auto end = [&](int i) {
    return start(i) + run.evaluate(product(shapes[i]) * size_of(kernel.buffers[i].type.dtype));
  };
  loops::Register any = run.literal({DType::Bool, false});
  for (int i = 0; i < kernel.argument_count; ++i) {
    for (int j = 0; j < i; ++j) {
      const Buffer& a = kernel.buffers[i];
      const Buffer& b = kernel.buffers[j];
      if ((a.is_written || b.is_written) && !a.is_number && !b.is_number)
        any = any | (less(start(i), end(j)) & less(start(j), end(i)));
    }
  }
  return any;
}

/// The runtime has checked the sizes that are numbers or names.
void check_expressions(lower::RunBuilder& run, const Definition& kernel,
                       const std::vector<Shape>& shapes, const Shape& dims) {
  for (int i = 0; i < kernel.argument_count; ++i) {
    const Buffer& argument = kernel.buffers[i];
    const std::string why = fmt::format("input {} must have the shape {}", quote(argument.name),
                                        shape_text(argument.type.shape));
    for (size_t axis = 0;
         const Sym& size : substitute(argument.type.shape, bind_all(kernel.dims, dims))) {
      const Sym& given = shapes[i][axis++];
      if (size == given) continue;
      run.require(lower::is_within_limit(run, {size}), why);
      run.require(equal(run.evaluate(size), run.evaluate(given)), why);
    }
  }
}

class KernelOperator : public lower::LoweredOperator {
 public:
  explicit KernelOperator(Definition kernel) : kernel_(std::move(kernel)) {
    name = kernel_.name;
    identity = kernel_.text;
    for (const Buffer& argument : part(kernel_.buffers, 0, kernel_.argument_count)) {
      const DType dtype = argument.type.dtype;
      if (!argument.is_number) {
        (argument.is_written ? outputs : inputs).push_back({argument.name, {dtype}});
        continue;
      }
      attributes.push_back({argument.name, dtype});
      if (argument.default_value)
        set_element(attributes.back().default_value.emplace(dtype, std::vector<int64_t>()), 0,
                    *argument.default_value);
    }
    if (outputs.empty())
      fail("the kernel {} writes none of its buffers, so it has no output", quote(name));
    order_ = sequence(0, kernel_.argument_count);
    std::ranges::stable_sort(order_, {}, [&](int i) {
      return kernel_.buffers[i].is_written ? 2 : kernel_.buffers[i].is_number ? 1 : 0;
    });
  }

  void run(std::span<const Tensor> tensors) const override { run_with(tensors, {}, INT64_MAX); }

  int64_t run_with(std::span<const Tensor> tensors, const Rounding& rounding,
                   int64_t most_iterations) const {
    std::vector<Tensor> arguments(tensors.size());
    for (size_t i = 0; i < order_.size(); ++i) arguments[order_[i]] = tensors[i];
    for (const Tensor& output : tensors.last(outputs.size()))
      std::ranges::fill(output.bytes(), std::byte());
    return interpret(kernel_, arguments, rounding, most_iterations);
  }

  void lower(lower::RunBuilder& run, const Core& target, const Node& node,
             const lower::Addresses& tensors, const loops::Program::Step& step) const override {
    Placement placement{
        dims_of(node.operands), tensors, step, node.explain(""), true, false, optimize_};
    for (size_t i = 0; i < order_.size(); ++i) placement.arguments[order_[i]] = tensors[i];
    add_steps(run, target, kernel_, placement);
  }

  Values raise(Graph& graph, const Node& node, const Values& operands,
               const Optimize& optimize) const {
    const std::vector<Nests> found = find_nests(kernel_.as_arranged(), dims_of(operands));
    const auto& results = node.as<prim::Extern>()->results;
    const auto is_finite = [&](int input) {
      const Nests::Place& place = found[0].inputs[input];
      const size_t operand = std::ranges::find(order_, place.number) - order_.begin();
      return operand >= operands.size() || is_known_finite(folded(operands[operand]));
    };
    if (found.size() != 1 || found[0].statements.size() < kernel_.body.size() ||
        !found[0].conditions.empty() || !std::ranges::all_of(found[0].finite_inputs, is_finite)) {
      const auto copy = std::make_shared<KernelOperator>(*this);
      copy->optimize_ = optimize;
      return graph.add(prim::Extern{copy, results}, operands).results();
    }
    Values buffers = joined(operands, transformed(results, [&](const TensorType& x) {
                              return full(graph, x.shape, {x.dtype, 0});
                            }));
    const Nests& nests = found[0];
    const auto buffer_of = [&](const Nests::Place& x) -> Value& {
      return buffers[std::ranges::find(order_, x.number) - order_.begin()];
    };
    // No path on which a variable is read leaves it unset, so any first value will do.
    const Values inputs = transformed(sequence(0, nests.inputs.size()), [&](int i) {
      const auto& [dtype, shape] = nests.graph->inputs()[i].value.type();
      return nests.inputs[i].is_variable ? constant(graph, Scalar(dtype, 0))
                                         : reshape(buffer_of(nests.inputs[i]), shape);
    });
    const Values updates =
        splice(*nests.graph, graph, inputs, [&](Graph&, const Node&, const Values&) {
          graph.set_origin(node.origin);
          return std::nullopt;
        });
    for (size_t i = 0; const int input : nests.graph->updated())
      buffer_of(nests.inputs[input]) = updates[i++];
    return part(buffers, operands.size());
  }

 private:
  Shape dims_of(const Values& operands) const {
    return dims_from(
        transformed(part(operands, 0, inputs.size()), [](Value x) { return x.type(); }));
  }

  const Shape& shape_of(size_t operand) const {
    return kernel_.buffers[order_[operand]].type.shape;
  }

  Shape dims_from(std::span<const TensorType> input_types) const {
    return kernels::dims_from(kernel_, part(order_, 0, inputs.size()),
                              transformed(input_types, std::mem_fn(&TensorType::shape)));
  }

  std::vector<TensorType> infer(std::span<const TensorType> input_types, std::span<const Tensor>,
                                const Require& require) const override {
    const auto why = [&](size_t i) {
      return fmt::format("input {} must have the shape {}, but is {}", quote(inputs[i].name),
                         shape_text(shape_of(i)), input_types[i]);
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (input_types[i].shape.size() != shape_of(i).size()) fail("{}", why(i));
    }
    const Bindings dims = bind_all(kernel_.dims, dims_from(input_types));
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (size_t axis = 0; const Sym& size : substitute(shape_of(i), dims)) {
        const Sym& given = input_types[i].shape[axis++];
        require(size, given, why(i));
        require(given, size, why(i));
      }
    }
    return transformed(part(order_, order_.size() - outputs.size()), [&](int i) {
      const TensorType& type = kernel_.buffers[i].type;
      return TensorType{type.dtype, substitute(type.shape, dims)};
    });
  }

  Definition kernel_;
  Optimize optimize_;
  /// The arguments in the order of a node's operands and results.
  std::vector<int> order_;
};

const KernelOperator* kernel_of(const Node& node) {
  const auto* call = node.as<prim::Extern>();
  return call ? dynamic_cast<const KernelOperator*>(call->custom.get()) : nullptr;
}

}  // namespace

loops::Program lower(const Definition& kernel, const Core& target, const Optimize& optimize) {
  loops::Program program{.name = kernel.name};
  const std::vector<Shape> shapes = argument_shapes(kernel);
  for (int i = 0; i < kernel.argument_count; ++i) {
    const Buffer& argument = kernel.buffers[i];
    program.inputs.push_back(
        {argument.name, {argument.type.dtype, shapes[i]}, argument.is_written, argument.is_number});
    for (const Sym& size : shapes[i]) {
      if (!size.constant()) program.dims.add(size.atom()->name);
    }
  }
  program.input_dim_count = program.dims.names().size();

  lower::RunBuilder run(program);
  const Shape dims = dims_from(kernel, sequence(0, kernel.argument_count), shapes);
  check_expressions(run, kernel, shapes, dims);
  const auto written = std::ranges::find_if(program.inputs, &loops::Program::Port::is_written);
  Placement placement{
      dims,
      transformed(sequence(0, kernel.argument_count), [&](int i) { return run.input(i); }),
      {.result = written == program.inputs.end() ? TensorType{} : written->type}};
  placement.optimize = optimize;
  const auto add = [&](bool may_overlap) {
    placement.may_overlap = may_overlap;
    add_steps(run, target, kernel, placement);
  };
  run.branch(
      overlaps(run, kernel, shapes, placement.arguments), [&] { add(true); }, [&] { add(false); });
  return program;
}

std::shared_ptr<const CustomOperator> as_operator(Definition kernel) {
  return std::make_shared<KernelOperator>(std::move(kernel));
}

bool is_kernel(const Node& node) { return kernel_of(node) != nullptr; }

int64_t interpret(const Node& node, std::span<const Tensor> tensors, const Rounding& rounding,
                  int64_t most_iterations) {
  return kernel_of(node)->run_with(tensors, rounding, most_iterations);
}

std::unique_ptr<Graph> raise_kernels(const Graph& graph, const Optimize& optimize) {
  return rebuild(graph, [&](Graph& target, const Node& node, const Values& in) {
    const KernelOperator* kernel = kernel_of(node);
    return kernel ? std::optional(kernel->raise(target, node, in, optimize)) : std::nullopt;
  });
}

}  // namespace ingot::kernels
