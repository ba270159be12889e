#include "ingot/compile.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <nanobind/stl/function.h>
#include "arguments.hpp"
#include "arrays.hpp"
#include "base/vectors.hpp"
#include "bindings.hpp"
#include "custom.hpp"
#include "driver/compile.hpp"
#include "gil.hpp"
#include "micro/archive/export.hpp"
#include "name.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

DimSpec to_dim(nb::handle size) {
  if (nb::isinstance<nb::str>(size)) return encode_name(size);
  int64_t fixed = 0;
  if (!PyIndex_Check(size.ptr()) || !nb::try_cast(size, fixed) || fixed < 0) {
    fail("{} is not a size; give an int, or a name such as \"batch\" for a size that varies",
         printable(nb::repr(size).c_str()));
  }
  return fixed;
}

std::vector<DimSpec> to_dims(nb::handle shape) {
  if (!PySequence_Check(shape.ptr()) || nb::isinstance<nb::str>(shape)) {
    fail("give a list such as [\"batch\", 3], and not {}", printable(nb::repr(shape).c_str()));
  }
  std::vector<DimSpec> dims;
  for (const nb::handle size : shape) dims.push_back(to_dim(size));
  return dims;
}

/// The executable may keep a constant, and must not see later changes to the array.
Tensor copy_of(nb::handle array) {
  BorrowedArrays arrays;
  const Tensor borrowed = arrays.borrow(array);
  Tensor copy(borrowed.dtype(), borrowed.shape());
  std::ranges::copy(borrowed.bytes(), copy.bytes().begin());
  return copy;
}

/// Anything with a length and items, such as an array or a list of arrays.
Samples to_samples(nb::handle items) {
  const Py_ssize_t count = PyObject_Length(items.ptr());
  if (count < 0 || (!PySequence_Check(items.ptr()) && !nb::hasattr(items, "__dlpack__"))) {
    PyErr_Clear();
    fail("give an array whose first axis counts the samples, or a list of arrays");
  }
  const std::shared_ptr<PyObject> kept(items.inc_ref().ptr(), [](PyObject* x) {
    const nb::gil_scoped_acquire gil;
    Py_DECREF(x);
  });
  return {count, [kept](int64_t sample) {
            const nb::gil_scoped_acquire gil;
            return copy_of(nb::object(nb::handle(kept.get())[nb::int_(sample)]));
          }};
}

template <typename Value>
std::map<std::string, Value> by_name(const nb::dict& items, std::string_view argument,
                                     Value (*convert)(nb::handle)) {
  std::map<std::string, Value> result;
  for (const auto item : items) {
    const std::string name = encode_name(item.first);
    result[name] = with_context([&] { return fmt::format("{}[{}]", argument, quote(name)); },
                                [&] { return convert(item.second); });
  }
  return result;
}

void warn(const std::string& note) {
  const nb::gil_scoped_acquire gil;
  if (PyErr_WarnEx(PyExc_UserWarning, note.c_str(), 3) != 0) throw nb::python_error();
}

Executable compile_model(nb::handle model, const nb::dict& given) {
  const CompileOptions options = to_compile_options(given);
  return with_model(model, [&](const auto& source) { return compile(source, options); });
}

Executable compile_kernels(const std::vector<std::string>& texts, const nb::dict& given) {
  const CompileOptions options = to_compile_options(given);
  return without_gil(
      [&] { return compile(transformed(texts, kernels::parse_definition), options); });
}

void export_library(const Executable& executable, const Path& path, const std::string& name,
                    const std::optional<Path>& workspace_dir, bool external_weights,
                    std::optional<uint64_t> most_flash, std::optional<uint64_t> most_ram,
                    const std::string& format) {
  const bool names_firmware =
      format.empty() ? path.extension() == ".tar" || path.extension() == ".zip" : format != "so";
  if (names_firmware && micro::is_for_firmware(executable)) {
    if (external_weights) fail("firmware holds its weights in flash; leave out external_weights");
    return micro::export_archive(
        executable, path,
        {.format = format, .name = name, .most_flash = most_flash, .most_ram = most_ram});
  }
  if (names_firmware && !format.empty())
    fail("an output_format other than so is for firmware; compile for a target such as cortex-m4");
  if (most_flash || most_ram)
    fail("max_flash and max_ram are for firmware: a target such as cortex-m4, and a .tar");
  executable.export_library(path, {.name = name,
                                   .workspace_dir = workspace_dir.value_or(Path()),
                                   .external_weights = external_weights});
}

}  // namespace

std::map<std::string, Tensor> copies_by_name(const nb::dict& arrays, std::string_view argument) {
  return by_name(arrays, argument, copy_of);
}

CompileOptions to_compile_options(const nb::dict& given) {
  const auto option = [&]<typename T>(const char* name, T value) {
    if (!given[name].is_none() && !nb::try_cast(given[name], value))
      fail("{} can't be {}", name, printable(nb::repr(given[name]).c_str()));
    return value;
  };
  CompileOptions options = {.target = option("target", std::string()),
                            .input_shapes = by_name(given["input_shapes"], "input_shapes", to_dims),
                            .constants = copies_by_name(given["constants"], "constants"),
                            .dump_to = option("dump_to", Path()),
                            .tune_seconds = option("tune", 0.0),
                            .operators = to_operators(given["ops"]),
                            .quantize = option("quantize", std::string()),
                            .on_note = warn,
                            .unpad = option("unpad", std::string()),
                            .precision = option("precision", std::string()),
                            .max_error = option("max_error", std::optional<double>()),
                            .reproducible = option("reproducible", false)};
  if (const nb::object samples = given["calibrate"]; nb::isinstance<nb::dict>(samples)) {
    options.calibrate = by_name(nb::borrow<nb::dict>(samples), "calibrate", to_samples);
  } else if (!samples.is_none()) {
    options.calibrate = open_samples(option("calibrate", Path()));
  }
  if (const nb::object report = given["on_calibrated"]; !report.is_none())
    options.on_calibrated = nb::cast<std::function<void(Calibration)>>(report);
  for (const nb::handle name : given["disabled_passes"])
    options.disabled_passes.push_back(encode_name(name));
  for (const nb::handle file : given["parameters"])
    options.parameters.push_back({encode_name(file[0]), nb::cast<Path>(file[1])});
  std::tie(options.mesh.size, options.mesh.rank) = option("mesh", std::pair(1, 0));
  if (const nb::object report = given["on_quantized"]; !report.is_none()) {
    options.on_quantized = nb::cast<std::function<void(const QuantizedWeight&)>>(report);
  }
  return options;
}

void bind_compile(nb::module_& scope) {
  const nb::call_guard<ReleasedGil> releases_gil;
  nb::class_<Executable>(scope, "Compiled")
      .def("jit", &Executable::jit, releases_gil)
      .def(
          "load",
          [](const Executable& self, int threads) { return self.load({.threads = threads}); },
          releases_gil)
      .def("__getstate__",
           [](const Executable& self) {
             const std::string library = without_gil([&] { return self.library(); });
             return nb::bytes(library.data(), library.size());
           })
      .def("__setstate__",
           [](Executable* self, const nb::bytes& library) {
             new (self) Executable(Executable::from_library({library.c_str(), library.size()}));
           })
      .def("export_library", export_library, "path"_a, "name"_a, "workspace_dir"_a.none(),
           "external_weights"_a, "max_flash"_a.none(), "max_ram"_a.none(), "output_format"_a,
           releases_gil);

  scope.def("check_target", [](const std::string& name) { find_targets(name); });
  nb::class_<QuantizedWeight>(scope, "QuantizedWeight")
      .def_ro("node", &QuantizedWeight::node)
      .def_ro("old_bytes", &QuantizedWeight::old_bytes)
      .def_ro("new_bytes", &QuantizedWeight::new_bytes)
      .def_ro("error", &QuantizedWeight::error);
  nb::class_<Calibration>(scope, "Calibration")
      .def_prop_ro("layers",
                   [](const Calibration& self) {
                     return transformed(self.layers, [](const Calibration::Layer& x) {
                       return std::pair(x.node, std::string(short_name(x.type)));
                     });
                   })
      .def_ro("held_back", &Calibration::held_back)
      .def_ro("error", &Calibration::error)
      .def_ro("speedup", &Calibration::speedup)
      .def("__str__", &Calibration::str);
  scope.def("compile", compile_model, "model"_a.none(), "options"_a);
  scope.def("compile_kernels", compile_kernels, "kernels"_a, "options"_a);
}

}  // namespace ingot::python
