// The parts of ingot._core, whose types and documentation are in _core.pyi.
#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

namespace nb = nanobind;

void bind_module(nb::module_& scope);
void bind_compile(nb::module_& scope);

template <typename Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

}  // namespace ingot::python
