#include "ingot/compile.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arguments.hpp"
#include "arrays.hpp"
#include "base/vectors.hpp"
#include "bindings.hpp"
#include "custom.hpp"
#include "driver/pipeline.hpp"
#include "gil.hpp"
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

Executable compile_model(nb::handle model, std::string target, const nb::dict& input_shapes,
                         const nb::dict& constants, const nb::list& disabled_passes,
                         const std::optional<Path>& dump_to, double tune,
                         const nb::list& operators) {
  CompileOptions options = {.target = std::move(target),
                            .input_shapes = by_name(input_shapes, "input_shapes", to_dims),
                            .constants = by_name(constants, "constants", copy_of),
                            .dump_to = dump_to.value_or(Path()),
                            .on_stage = run_signal_handlers,
                            .tune_seconds = tune,
                            .operators = to_operators(operators)};
  for (const nb::handle name : disabled_passes)
    options.disabled_passes.push_back(encode_name(name));
  return with_model(model, [&](const auto& source) { return compile(source, options); });
}

Executable compile_kernels(const std::vector<std::string>& texts, std::string target,
                           const std::optional<Path>& dump_to) {
  const CompileOptions options = {.target = std::move(target),
                                  .dump_to = dump_to.value_or(Path()),
                                  .on_stage = run_signal_handlers};
  return without_gil(
      [&] { return compile(transformed(texts, kernels::parse_definition), options); });
}

void export_library(const Executable& executable, const Path& path, const std::string& name,
                    const std::optional<Path>& workspace_dir) {
  executable.export_library(path, {.name = name, .workspace_dir = workspace_dir.value_or(Path())});
}

}  // namespace

void bind_compile(nb::module_& scope) {
  const nb::call_guard<ReleasedGil> releases_gil;
  nb::class_<Executable>(scope, "Compiled")
      .def("jit", &Executable::jit, releases_gil)
      .def("export_library", export_library, "path"_a, "name"_a, "workspace_dir"_a.none(),
           releases_gil);

  scope.def("check_target", [](const std::string& name) { find_targets(name); });
  scope.def("compile", compile_model, "model"_a.none(), "target"_a, "input_shapes"_a, "constants"_a,
            "disabled_passes"_a, "dump_to"_a.none(), "tune"_a, "operators"_a);
  scope.def("compile_kernels", compile_kernels, "kernels"_a, "target"_a, "dump_to"_a.none());
}

}  // namespace ingot::python
