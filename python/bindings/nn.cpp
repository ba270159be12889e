// Tracing, as ingot.nn uses it.
#include "ingot/nn.hpp"

#include <nanobind/operators.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "bindings.hpp"
#include "custom.hpp"
#include "gil.hpp"
#include "ingot/nn/checks.hpp"
#include "name.hpp"
#include "nn/tracing.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;
using nn::Array;
using nn::Arrays;
using nn::Size;

/// The first frame outside the package.
nn::Place users_place() {
  const nb::gil_scoped_acquire gil;
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  const auto is_own = [&] {
    return encode_name(nb::str(frame.attr("f_globals").attr("get")("__name__")))
        .starts_with("ingot.");
  };
  if (!frame) return {};
  while (is_own() && !frame.attr("f_back").is_none()) frame = frame.attr("f_back");
  return {encode_name(frame.attr("f_code").attr("co_filename")),
          nb::cast<int>(frame.attr("f_lineno"))};
}

nn::Function as_function(const nb::callable& function, size_t fewest = 0, size_t most = SIZE_MAX) {
  return {[&function](const Arrays& arrays) {
            const nb::gil_scoped_acquire gil;
            return nb::cast<Arrays>(function(arrays));
          },
          fewest, most};
}

void bind_shapes(nb::module_& scope) {
  nb::class_<Size>(scope, "Size")
      .def(nb::init_implicit<int64_t>())
      .def(nb::init_implicit<std::string>())
      .def(nb::self + nb::self)
      .def(
          "__sub__", [](const Size& a, const Size& b) { return a - b; }, nb::is_operator())
      .def(nb::self * nb::self)
      .def("__floordiv__", [](const Size& a, const Size& b) { return a / b; })
      .def("fixed", &Size::fixed)
      .def("__str__", &Size::str);
  nb::class_<nn::Dim>(scope, "Dim")
      .def(nb::init<std::string, Size>())
      .def_ro("tag", &nn::Dim::tag)
      .def_ro("size", &nn::Dim::size);
  nb::class_<nn::Shape>(scope, "Shape")
      .def("__init__",
           [](nn::Shape* self, nb::handle dtype, nn::Dims dims) {
             new (self) nn::Shape(dtype_of(dtype), std::move(dims));
           })
      .def("dtype", [](const nn::Shape& x) { return numpy_dtype(x.dtype()); })
      .def("dims", &nn::Shape::dims, nb::rv_policy::copy)
      .def("position", &nn::Shape::position)
      .def("tagged", &nn::Shape::tagged)
      .def("__str__", &nn::Shape::str);
}

void bind_operations(nb::module_& scope) {
  nb::class_<Array>(scope, "Array")
      .def(nb::init<>())
      .def("shape", &Array::shape, nb::rv_policy::copy)
      .def("tagged", [](const Array& x, const nn::Tags& tags) { return x.tagged(tags); });
  nb::class_<nn::Operand>(scope, "Operand")
      .def(nb::init_implicit<Array>())
      .def(nb::init_implicit<int64_t>())
      .def(nb::init_implicit<double>());
  scope.def("weight", nn::weight)
      .def("range", nn::range)
      .def("to_size", nn::to_size)
      .def("apply", nn::apply);
  scope.def("sigmoid", nn::sigmoid).def("silu", nn::silu).def("gelu", nn::gelu);
  scope.def("sum", nn::sum)
      .def("mean", nn::mean)
      .def("max", nn::max)
      .def("min", nn::min)
      .def("argmax", nn::argmax);
  scope.def("softmax", nn::softmax)
      .def("log_softmax", nn::log_softmax)
      .def("cumsum", nn::cumsum)
      .def("top_positions", nn::top_positions);
  scope.def("dot", nn::dot)
      .def("matmul", nn::matmul)
      .def("transpose", nn::transpose)
      .def("split", nn::split)
      .def("merge", nn::merge);
  scope.def("reshape", nn::reshape)
      .def("broadcast", nn::broadcast)
      .def("slice", nn::slice)
      .def("take", nn::take)
      .def("update", nn::update)
      .def("assign", nn::assign)
      .def("shard", nn::shard);
  scope.def("world", [] { return std::pair(Mesh::world().size, Mesh::world().rank); });
  scope.def("linear", nn::linear)
      .def("layer_norm", nn::layer_norm)
      .def("rms_norm", nn::rms_norm)
      .def("rotary", nn::rotary);
  scope.def("rotary_frequencies", nn::rotary_frequencies)
      .def("append", nn::append)
      .def("sample", nn::sample);
  scope.def("constant",
            [](nb::handle array) { return nn::constant(BorrowedArrays().borrow(array)); });
  scope.def("cast", [](const Array& x, nb::handle dtype) { return nn::cast(x, dtype_of(dtype)); });
  scope.def("concat",
            [](const Arrays& parts, const nn::Axis& axis) { return nn::concat(parts, axis); });
  scope.def("convolution", [](const Array& x, const Array& weight, const Array& bias,
                              const std::vector<std::vector<int64_t>>& lists, int64_t groups) {
    return nn::convolution(x, weight, bias, {lists.at(0), lists.at(1), lists.at(2), groups});
  });
  scope.def(
      "attention",
      [](const Array& q, const Array& k, const Array& v, bool is_causal,
         std::optional<double> scale,
         const Array& mask) { return nn::attention(q, k, v, {is_causal, scale, mask}); },
      "q"_a, "k"_a, "v"_a, "is_causal"_a, "scale"_a.none(), "mask"_a);
  scope.def("call", [](const Operator& op, const Arrays& inputs, const nb::dict& given) {
    std::map<std::string, Tensor> attributes;
    for (size_t i = 0; const Tensor& value : attribute_values(*op.custom, given))
      attributes[op.custom->attributes[i++].name] = value;
    return nn::call(op.custom, inputs, attributes);
  });
}

void bind_stores(nb::module_& scope) {
  using nn::WeightStore;
  nb::class_<WeightStore>(scope, "WeightStore")
      .def("__init__",
           [](WeightStore* self, const nb::dict& arrays) {
             new (self) WeightStore(copies_by_name(arrays, "weights"));
           })
      .def(nb::init<std::filesystem::path>())
      .def("under", [](const WeightStore& self, const std::string& name) { return self[name]; })
      .def("contains", &WeightStore::contains)
      .def("count", &WeightStore::count)
      .def("names", &WeightStore::names)
      .def("weight", &WeightStore::weight)
      .def("tensor", [](const WeightStore& self, const std::string& name) {
        return to_array(self.tensor(name));
      });
}

nb::list call_model(const nn::Model& model, const nb::list& values) {
  BorrowedArrays arrays(model.module().device());
  std::vector<Tensor> arguments;
  for (const nb::handle value : values) {
    const TensorInfo unknown{};
    const TensorInfo& info =
        arguments.size() < model.inputs().size() ? model.inputs()[arguments.size()] : unknown;
    arguments.push_back(with_context(
        [&] { return "argument " + quote(info.name); },
        [&] {
          if (!PyLong_Check(value.ptr()) && !PyFloat_CheckExact(value.ptr()))
            return info.is_written ? arrays.borrow_writable(value) : arrays.borrow(value);
          const Tensor number(info.dtype, {});
          set_element(number, 0, to_scalar(value, info.dtype));
          return number;
        }));
  }
  nb::list results;
  for (const Tensor& output : without_gil([&] { return model(std::move(arguments)); }))
    results.append(to_array(output));
  return results;
}

void bind_compiling(nb::module_& scope) {
  const nb::call_guard<ReleasedGil> releases_gil;
  nb::class_<nn::Trace>(scope, "Trace")
      .def("__init__", [](nn::Trace* self, const nb::callable& function,
                          const std::vector<std::pair<std::string, nn::Shape>>& arguments) {
        new (self) nn::Trace(as_function(function), transformed(arguments, [](const auto& x) {
                               return nn::Argument(x.first, x.second);
                             }));
      });
  nb::class_<nn::Platform>(scope, "Platform")
      .def("__init__",
           [](nn::Platform* self, const nb::dict& options, int threads) {
             new (self) nn::Platform{to_compile_options(options), {.threads = threads}};
           })
      .def("device", &nn::Platform::device)
      .def("compile", &nn::Platform::compile, releases_gil)
      .def(
          "build",
          [](const nn::Platform& self, const nn::Trace& trace, const nn::WeightStore* weights) {
            return without_gil([&] {
              return weights ? nn::compile(trace, *weights, self.options)
                             : nn::compile(trace, self.options);
            });
          },
          "trace"_a, "weights"_a.none());
  nb::class_<nn::Model>(scope, "Model")
      .def(nb::init<std::shared_ptr<Module>, const nn::WeightStore&>(), releases_gil)
      .def("weight_bytes", &nn::Model::weight_bytes)
      .def("call", call_model);

  scope.def("describe_difference", [](nb::handle actual, nb::handle expected, double tolerance) {
    BorrowedArrays arrays;
    return nn::describe_difference(arrays.borrow(actual), arrays.borrow(expected), tolerance);
  });
  scope.def("compare_layer",
            [](const nn::Platform& platform, const nb::callable& layer, size_t fewest, size_t most,
               const nn::WeightStore& weights, const nn::WeightStore& activations,
               const std::string& name, double tolerance, const std::string& outputs) {
              const nn::LayerCheck check = without_gil([&] {
                return compare_layer(platform, as_function(layer, fewest, most), weights,
                                     activations, name, tolerance, outputs);
              });
              return std::pair(check.failures, check.warnings);
            });
}

}  // namespace

void bind_nn(nb::module_& scope) {
  nn::set_locator(users_place);
  nb::module_ inner = scope.def_submodule("nn");
  bind_shapes(inner);
  bind_operations(inner);
  bind_stores(inner);
  bind_compiling(inner);
}

}  // namespace ingot::python
