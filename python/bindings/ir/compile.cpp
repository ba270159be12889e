// Compiling a graph that Python has built, and calling it on PyTorch's tensors.
#include "../arguments.hpp"
#include "../arrays.hpp"
#include "../gil.hpp"
#include "base/complex.hpp"
#include "base/file.hpp"
#include "casters.hpp"
#include "graph/eval/interpreter.hpp"
#include "import/interface/inputs.hpp"
#include "openmp.hpp"
#include "rewrite/rebuild.hpp"
#include "session/open_model.hpp"

namespace ingot::python {
namespace {

/// DLPack's table of C functions, which a tensor's class offers in a capsule.
struct DlpackExchange {
  uint32_t major_version;
  uint32_t minor_version;
  const void* unused[4];
  int (*borrow)(PyObject* object, IngotTensor* tensor);
};

/// The axes in the order of memory, outermost first. The tensor repeats along any that are left
/// out.
using Layout = Axes;

/// The tensor with its axes in that order, if that makes it dense and it is aligned.
std::optional<Tensor> in_layout(const IngotTensor& x, const Layout& layout) {
  const std::span shape(x.shape, x.ndim);
  const std::optional<DType> dtype = from_abi(x.dtype);
  if (!dtype || std::ranges::any_of(layout, [&](int axis) { return axis >= x.ndim; }))
    fail("a tensor has another type or rank than it was traced with");
  bool is_dense = true;
  int64_t stride = 1;
  for (auto axis = layout.rbegin(); axis != layout.rend(); stride *= shape[*axis++])
    is_dense &= shape[*axis] == 1 || x.strides[*axis] == stride;
  for (int axis = 0; layout.size() < x.ndim && axis < x.ndim; ++axis)
    is_dense &= contains(layout, axis) || shape[axis] == 1 || x.strides[axis] == 0;
  std::byte* data = static_cast<std::byte*>(x.data) + x.byte_offset;
  const bool is_aligned = reinterpret_cast<uintptr_t>(data) % ((x.dtype.bits + 7) / 8) == 0;
  if (!(is_dense && is_aligned) && !contains(shape, 0)) return std::nullopt;
  std::vector<int64_t> sizes = transformed(layout, [&](int axis) { return shape[axis]; });
  if (is_complex(*dtype)) sizes.push_back(2);
  return Tensor(part_type(*dtype), std::move(sizes), data, nullptr, x.device);
}

/// A module whose inputs and outputs may have their axes in any order in memory.
struct StridedFunction {
  /// Takes the inputs and then the outputs. If some don't lie as expected, it runs nothing, and
  /// returns their positions.
  std::vector<int> call(const nb::list& objects) const {
    if (objects.size() != layouts.size()) fail("it takes {} tensors", layouts.size());
    std::vector<Tensor> tensors;
    tensors.reserve(layouts.size());
    std::vector<int> misplaced;
    for (int position = 0; position < layouts.size(); ++position) {
      IngotTensor x{};
      if (exchange->borrow(objects[position].ptr(), &x) != 0) throw nb::python_error();
      std::optional<Tensor> tensor = in_layout(x, layouts[position]);
      if (tensor)
        tensors.push_back(std::move(*tensor));
      else
        misplaced.push_back(position);
    }
    if (!misplaced.empty()) return misplaced;
    const size_t inputs = module->function().inputs.size();
    const ReleasedGil released;
    module->call_into(std::span(tensors).first(inputs), std::span(tensors).subspan(inputs));
    return {};
  }

  std::shared_ptr<Module> module;
  std::vector<Layout> layouts;
  const DlpackExchange* exchange;
};

/// The graph, with the next of `weights` in place of each input that is a weight.
ModelSource source_of(const Graph& graph, const std::vector<Tensor>& weights,
                      const std::vector<std::string>& complex_ports = {}) {
  const auto declare = [&](Graph& target) {
    size_t next = 0;
    return transformed(graph.inputs(), [&](const NamedValue& x) {
      return x.value.node().is_fixed ? constant(target, weights.at(next++))
                                     : target.add_input(x.name, x.value.type());
    });
  };
  const Rule keep = [](Graph&, const Node&, const Values&) { return std::nullopt; };
  return ModelSource({.name = "main",
                      .graph = rebuild(graph, keep, declare),
                      .complex_ports = {complex_ports.begin(), complex_ports.end()}});
}

std::vector<Tensor> borrow_all(BorrowedArrays& arrays, const nb::list& values) {
  std::vector<Tensor> tensors;
  for (const nb::handle value : values) tensors.push_back(as_parts(arrays.borrow(value)));
  return tensors;
}

StridedFunction load(const Graph& graph, const nb::list& weights, const nb::dict& given,
                     int threads, std::vector<Layout> layouts, const nb::capsule& capsule) {
  const auto* exchange = static_cast<const DlpackExchange*>(capsule.data("dlpack_exchange_api"));
  if (exchange->major_version != 1) fail("this PyTorch has a DLPack that Ingot doesn't know");
  const CompileOptions options = to_compile_options(given);
  const ModuleOptions module_options{.threads = threads, .pool = openmp_pool(threads)};
  BorrowedArrays arrays;
  const std::vector<Tensor> tensors = borrow_all(arrays, weights);
  const ReleasedGil released;
  return {load_through_cache(source_of(graph, tensors), options, module_options, Cache()),
          std::move(layouts), exchange};
}

/// Takes each input's name, type and sizes. The options may change those, or make it a constant.
Values add_declared_inputs(
    Graph& graph, const std::vector<std::tuple<std::string, DType, std::vector<DimSpec>>>& inputs,
    const nb::dict& given) {
  const CompileOptions options = to_compile_options(given);
  Declarations declared;
  for (const auto& [name, dtype, shape] : inputs) declared.inputs.push_back({name, dtype, shape});
  return transformed(
      add_inputs(graph, declared,
                 {.input_shapes = options.input_shapes, .constants = options.constants}),
      std::mem_fn(&NamedValue::value));
}

/// A compile releases a file's pages once it has read them.
Value mapped_constant(Graph& graph, int descriptor, DType dtype, std::vector<int64_t> shape) {
  const auto file = std::make_shared<MappedFile>(descriptor, "a weight's temporary file");
  const Tensor tensor(dtype, std::move(shape), file->bytes().data(), file);
  invariant(tensor.byte_size() == file->bytes().size(), "the file holds just the elements");
  return constant(graph, tensor);
}

}  // namespace

void bind_ir_compile(nb::module_& ir) {
  ir.def("mapped_constant", mapped_constant);
  ir.def("add_inputs", add_declared_inputs);
  nb::class_<StridedFunction>(ir, "StridedFunction").def("__call__", &StridedFunction::call);
  ir.def("load", load);
  ir.def("compile", [](const Graph& graph, const std::vector<std::string>& complex_ports,
                       const nb::dict& given) {
    const CompileOptions options = to_compile_options(given);
    return without_gil(
        [&] { return compile_source(source_of(graph, {}, complex_ports), options); });
  });
  ir.def("interpret", [](const Graph& graph, const nb::list& inputs) {
    BorrowedArrays arrays;
    nb::list results;
    // An output may be an input, whose memory is only borrowed.
    for (const Tensor& output : interpret(graph, borrow_all(arrays, inputs)))
      results.append(to_array(output).attr("copy")());
    return results;
  });
}

}  // namespace ingot::python
