#include "ingot/module.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/shared_ptr.h>

#include <nanobind/stl/string_view.h>
#include <utility>

#include "arguments.hpp"
#include "arrays.hpp"
#include "bindings.hpp"
#include "gil.hpp"
#include "ingot/device.hpp"
#include "name.hpp"
#include "runtime/load.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

struct Function {
  /// The Python object of `module`, which keeps it and `info` alive.
  nb::object owner;
  Module* module;
  const FunctionInfo* info;
  /// Null, or what turns keywords and missing arguments into a tuple of all in order. It also sees
  /// each call on a tensor that requires a gradient.
  nb::object bind;
};

nb::dict as_dict(nb::handle feeds) {
  if (nb::isinstance<nb::dict>(feeds)) return nb::borrow<nb::dict>(feeds);
  if (!nb::hasattr(feeds, "keys")) {
    fail("run takes a dict of arrays by name; module[\"main\"](...) takes them in order");
  }
  nb::dict copy;
  copy.update(feeds);
  return copy;
}

/// The arrays that a caller gives for some outputs, as `out={name: array}`.
class GivenOutputs {
 public:
  GivenOutputs(BorrowedArrays& arrays, nb::handle out) {
    if (out.is_none()) return;
    if (!nb::hasattr(out, "keys")) fail("out must be a dict of arrays by the outputs' names");
    for (const auto [key, value] : as_dict(out)) {
      const std::string name = encode_name(key);
      tensors_.push_back({name, with_context([&] { return "output " + quote(name); },
                                             [&] { return arrays.borrow_writable(value); })});
      objects_.push_back(nb::borrow(value));
    }
  }

  std::span<const NamedTensor> tensors() const { return tensors_; }

  /// The caller's own object, if it gave one.
  nb::object result(const std::string& name, Tensor tensor) const {
    const auto given = std::ranges::find(tensors_, name, &NamedTensor::name);
    return given == tensors_.end() ? to_array(std::move(tensor))
                                   : objects_[given - tensors_.begin()];
  }

 private:
  std::vector<NamedTensor> tensors_;
  std::vector<nb::object> objects_;
};

nb::dict run(Module& module, nb::handle feeds, nb::handle out) {
  if (module.function().outputs.empty() && !module.function().inputs.empty())
    fail("run is for models; call a kernel as module[\"main\"](...)");
  BorrowedArrays arrays(module.device());
  const std::vector<NamedTensor> inputs = borrow_inputs(arrays, as_dict(feeds));
  const GivenOutputs given(arrays, out);
  nb::dict outputs;
  for (NamedTensor& output :
       without_gil([&] { return module.run_into(inputs, given.tensors()); })) {
    outputs[decode_name(output.name)] = given.result(output.name, std::move(output.tensor));
  }
  return outputs;
}

IngotTensor argument(BorrowedArrays& arrays, const TensorInfo& info, nb::handle value) {
  return with_context(
      [&] {
        return (info.is_written || info.is_number ? "argument " : "input ") + quote(info.name);
      },
      [&] {
        return info.is_written  ? arrays.lend_writable(value)
               : info.is_number ? arrays.lend(to_scalar(value, info.dtype))
                                : arrays.lend(value);
      });
}

nb::object call(const Function& function, const nb::tuple& values, nb::handle out = Py_None) {
  const FunctionInfo& info = *function.info;
  BorrowedArrays arrays(function.module->device());
  // One too many has no name, and needs no elements for the module to refuse the count.
  std::pmr::vector<IngotTensor> inputs(values.size(), arrays.memory());
  for (size_t i = 0; i < std::min(values.size(), info.inputs.size()); ++i)
    inputs[i] = argument(arrays, info.inputs[i], values[i]);
  const GivenOutputs given(arrays, out);
  std::vector<Tensor> outputs =
      without_gil([&] { return function.module->call(info, inputs, given.tensors()); });
  const auto result = [&](size_t i) {
    return given.result(info.outputs[i].name, std::move(outputs[i]));
  };
  if (outputs.empty()) return nb::none();
  if (outputs.size() == 1) return result(0);
  nb::list results;
  for (size_t i = 0; i < outputs.size(); ++i) results.append(result(i));
  return nb::tuple(results);
}

/// Numbers and NumPy's arrays have static types, so they cost no look-up.
bool requires_gradient(nb::handle x) {
  return PyType_HasFeature(Py_TYPE(x.ptr()), Py_TPFLAGS_HEAPTYPE) &&
         nb::getattr(x, "requires_grad", Py_None).is(Py_True);
}

bool needs_binding(const Function& function, const nb::args& values) {
  return function.bind && (values.size() != function.info->inputs.size() ||
                           std::any_of(values.begin(), values.end(), requires_gradient));
}

nb::object call_with_keywords(const Function& function, const nb::args& values,
                              const nb::kwargs& keywords) {
  if (keywords.size() == 0 && !needs_binding(function, values)) return call(function, values);
  if (!function.bind && keywords.size() == 1 && keywords.contains("out"))
    return call(function, values, nb::object(keywords["out"]));
  if (!function.bind) throw nb::type_error("a function takes its inputs in order");
  return call(function, nb::tuple(function.bind(*values, **keywords)));
}

Function with_binder(Function function, nb::object bind) {
  function.bind = std::move(bind);
  return function;
}

std::optional<uint64_t> to_seed(nb::handle seed) {
  if (seed.is_none()) return std::nullopt;
  return with_context([] { return "the seed"; },
                      [&] { return to_scalar(seed, DType::U64).bits(); });
}

nb::tuple pickle_module(const Module& module) {
  const auto copy = [](std::span<const std::byte> x) { return nb::bytes(x.data(), x.size()); };
  return nb::make_tuple(
      nb::module_::import_("ingot._executable").attr("unpickle_module"),
      nb::make_tuple(copy(module.library()), module.options().threads, module.options().max_memory,
                     copy(module.external_weights())));
}

nb::tuple function_names(const Module& module) {
  nb::list names;
  for (const FunctionInfo& function : module.functions()) names.append(decode_name(function.name));
  return nb::tuple(names);
}

Function find_function(nb::pointer_and_handle<Module> module, nb::handle name) {
  return {nb::borrow(module.h), module.p, &module.p->function(encode_name(name))};
}

}  // namespace

void bind_module(nb::module_& scope) {
  nb::class_<Function>(scope, "Function", "One function of a module.")
      .def("__call__", call_with_keywords,
           "Takes the inputs in order. Gives one array, or a tuple of several.")
      .def("_with_binder", with_binder)
      .def("__reduce__",
           [](const Function& self) {
             return nb::make_tuple(nb::module_::import_("operator").attr("getitem"),
                                   nb::make_tuple(self.owner, decode_name(self.info->name)));
           })
      .def_prop_ro("name", [](const Function& self) { return decode_name(self.info->name); })
      .def_prop_ro("inputs", [](const Function& self) { return describe(self.info->inputs); })
      .def_prop_ro("outputs", [](const Function& self) { return describe(self.info->outputs); });

  nb::class_<Module>(scope, "Module", "A compiled model, loaded into this process.")
      .def("run", run, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "Calls `main` with inputs by name. It writes into the outputs that `out` names.")
      .def(
          "reset_state", [](Module& self) { without_gil([&] { self.reset_state(); }); },
          "Makes a model with state as it was before its first call.")
      .def(
          "set_seed", [](Module& self, nb::handle seed) { self.set_seed(to_seed(seed)); },
          "seed"_a.none(), "Starts a repeatable sequence of draws for this module.")
      .def("__getitem__", find_function)
      .def("__reduce__", pickle_module)
      .def_prop_ro("functions", function_names)
      .def_prop_ro("inputs", [](const Module& self) { return describe(self.function().inputs); })
      .def_prop_ro("outputs", [](const Module& self) { return describe(self.function().outputs); })
      .def_prop_ro("device", [](const Module& self) { return name_of(self.device()); })
      .def_prop_ro("threads", &Module::threads);

  scope.def(
      "set_seed", [](nb::handle seed) { set_seed(to_seed(seed)); }, "seed"_a.none(),
      "Starts a repeatable sequence of draws for random operators that have no seed of their own.");
  scope.def("load_module", [](nb::handle artifact, int threads, uint64_t max_memory) {
    return with_model(artifact, [&](const auto& source) {
      return load_module(source, {.threads = threads, .max_memory = max_memory});
    });
  });
}

}  // namespace ingot::python
