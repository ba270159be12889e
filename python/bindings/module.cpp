#include "ingot/module.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/shared_ptr.h>

#include <utility>

#include "arguments.hpp"
#include "arrays.hpp"
#include "bindings.hpp"
#include "gil.hpp"
#include "name.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

struct Function {
  /// The Python object of `module`, which keeps it and `info` alive.
  nb::object owner;
  Module* module;
  const FunctionInfo* info;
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

nb::dict run(Module& module, nb::handle feeds) {
  if (module.function().outputs.empty())
    fail("run is for models; call a kernel as module[\"main\"](...)");
  BorrowedArrays arrays;
  const std::vector<NamedTensor> inputs = borrow_inputs(arrays, as_dict(feeds));
  nb::dict outputs;
  for (NamedTensor& output : without_gil([&] { return module.run(inputs); })) {
    outputs[decode_name(output.name)] = to_array(std::move(output.tensor));
  }
  return outputs;
}

Tensor argument(BorrowedArrays& arrays, const TensorInfo& info, nb::handle value) {
  if (!info.is_written && !info.is_number) return borrow_input(arrays, info.name, value);
  return with_context([&] { return "argument " + quote(info.name); },
                      [&] {
                        if (info.is_written) return arrays.borrow_writable(value);
                        const Tensor number(info.dtype, {});
                        set_element(number, 0, to_scalar(value, info.dtype));
                        return number;
                      });
}

nb::object call(const Function& function, const nb::args& values) {
  const FunctionInfo& info = *function.info;
  BorrowedArrays arrays;
  std::vector<Tensor> inputs;
  inputs.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    // One too many has no name, and needs no elements for the module to refuse the count.
    inputs.push_back(i < info.inputs.size() ? argument(arrays, info.inputs[i], values[i])
                                            : Tensor());
  }
  std::vector<Tensor> outputs =
      without_gil([&] { return function.module->call(inputs, info.name); });
  if (outputs.empty()) return nb::none();
  if (outputs.size() == 1) return to_array(std::move(outputs[0]));
  nb::list results;
  for (Tensor& output : outputs) results.append(to_array(std::move(output)));
  return nb::tuple(results);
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
      .def("__call__", call, "Takes the inputs in order. Gives one array, or a tuple of several.")
      .def_prop_ro("name", [](const Function& self) { return decode_name(self.info->name); })
      .def_prop_ro("inputs", [](const Function& self) { return describe(self.info->inputs); })
      .def_prop_ro("outputs", [](const Function& self) { return describe(self.info->outputs); });

  nb::class_<Module>(scope, "Module", "A compiled model, loaded into this process.")
      .def("run", run, "inputs"_a.none(), "Calls `main` with inputs by name.")
      .def("__getitem__", find_function)
      .def_prop_ro("functions", function_names)
      .def_prop_ro("inputs", [](const Module& self) { return describe(self.function().inputs); })
      .def_prop_ro("outputs", [](const Module& self) { return describe(self.function().outputs); })
      .def_prop_ro("threads", &Module::threads);

  scope.def("load_module", [](const std::filesystem::path& path, int threads) {
    return without_gil([&] { return load_module(path, {.threads = threads}); });
  });
}

}  // namespace ingot::python
