// What several of the bindings take and give.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <span>
#include <string_view>
#include <vector>

#include "arrays.hpp"
#include "gil.hpp"
#include "ingot/compile.hpp"
#include "ingot/module.hpp"
#include "name.hpp"

namespace ingot::python {

Tensor borrow_input(BorrowedArrays& arrays, std::string_view name, nb::handle value);
std::vector<NamedTensor> borrow_inputs(BorrowedArrays& arrays, const nb::dict& feeds);

/// `argument` names the dict in an error.
std::map<std::string, Tensor> copies_by_name(const nb::dict& arrays, std::string_view argument);

/// From what ingot._options.for_core gives.
CompileOptions to_compile_options(const nb::dict& given);

/// A tuple of ingot.TensorInfo.
nb::tuple describe(const std::vector<TensorInfo>& infos);

/// Lets Ctrl-C stop a compile or a call.
void run_signal_handlers();

/// Calls `use` without the GIL, with the model's bytes or its path.
template <typename Use>
auto with_model(nb::handle model, const Use& use) {
  if (nb::bytes bytes; nb::try_cast(model, bytes)) {
    const std::span content(static_cast<const std::byte*>(bytes.data()), bytes.size());
    return without_gil([&] { return use(content); });
  }
  std::filesystem::path path;
  if (!nb::try_cast(model, path)) {
    fail("a {} is not a model; give a path, bytes or an onnx.ModelProto",
         quote(Py_TYPE(model.ptr())->tp_name));
  }
  return without_gil([&] { return use(path); });
}

}  // namespace ingot::python
