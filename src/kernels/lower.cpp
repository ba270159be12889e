#include "kernels/lower.hpp"

#include "base/vectors.hpp"
#include "kernels/nests/find.hpp"
#include "lower/lowered_operator.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot::kernels {
namespace {

/// Whether a buffer that is written shares memory with another.
loops::Register overlaps(lower::RunBuilder& run, const Definition& kernel,
                         const lower::Addresses& arguments) {
  const auto start = [&](int i) { return run.address_of(arguments[i]); };
  const auto end = [&](int i) {
    const TensorType& type = kernel.buffers[i].type;
    return start(i) + run.evaluate(product(type.shape) * size_of(type.dtype));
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

class KernelOperator : public lower::LoweredOperator {
 public:
  KernelOperator(Definition kernel, KernelCall call)
      : kernel_(std::move(kernel)), call_(std::move(call)) {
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

  void run(std::span<const Tensor> tensors) const override {
    if (!call_) fail("the interpreter can't run a kernel that is written in Python");
    std::vector<Tensor> arguments(tensors.size());
    for (size_t i = 0; i < order_.size(); ++i) arguments[order_[i]] = tensors[i];
    for (const Tensor& output : tensors.last(outputs.size()))
      std::ranges::fill(output.bytes(), std::byte());
    call_(arguments);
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
    const std::vector<Nests> found = find_nests(kernel_, dims_of(operands));
    const auto& results = node.as<prim::Extern>()->results;
    if (found.size() != 1 || found[0].statements.size() < kernel_.body.size() ||
        !found[0].conditions.empty()) {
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
    return transformed(kernel_.dims, [&](const Sym& dim) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const auto axis = std::ranges::find(shape_of(i), dim);
        if (axis != shape_of(i).end()) return input_types[i].shape[axis - shape_of(i).begin()];
      }
      fail("no input tells the size {}", quote(dim.str()));
    });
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
  KernelCall call_;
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
  for (const Buffer& argument : part(kernel.buffers, 0, kernel.argument_count))
    program.inputs.push_back(
        {argument.name, argument.type, argument.is_written, argument.is_number});
  for (const Sym& dim : kernel.dims) program.dims.add(dim.atom()->name);
  program.input_dim_count = kernel.dims.size();

  lower::RunBuilder run(program);
  const auto written = std::ranges::find_if(kernel.buffers, &Buffer::is_written);
  Placement placement{
      kernel.dims,
      transformed(sequence(0, kernel.argument_count), [&](int i) { return run.input(i); }),
      {.result = written == kernel.buffers.end() ? TensorType{} : written->type}};
  placement.optimize = optimize;
  const auto add = [&](bool may_overlap) {
    placement.may_overlap = may_overlap;
    add_steps(run, target, kernel, placement);
  };
  run.branch(overlaps(run, kernel, placement.arguments), [&] { add(true); }, [&] { add(false); });
  return program;
}

std::shared_ptr<const CustomOperator> as_operator(Definition kernel, KernelCall call) {
  return std::make_shared<KernelOperator>(std::move(kernel), std::move(call));
}

bool is_kernel(const Node& node) { return kernel_of(node) != nullptr; }

std::unique_ptr<Graph> raise_kernels(const Graph& graph, const Optimize& optimize) {
  return rebuild(graph, [&](Graph& target, const Node& node, const Values& in) {
    const KernelOperator* kernel = kernel_of(node);
    return kernel ? std::optional(kernel->raise(target, node, in, optimize)) : std::nullopt;
  });
}

}  // namespace ingot::kernels
