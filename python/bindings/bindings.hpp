// The parts of ingot._core, whose types and documentation are in _core.pyi.
#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

namespace nb = nanobind;

void bind_module(nb::module_& scope);
void bind_compile(nb::module_& scope);
void bind_custom(nb::module_& scope);
void bind_devices(nb::module_& scope);
void bind_session(nb::module_& scope);
void bind_nn(nb::module_& scope);
void bind_generate(nb::module_& parent);

// The parts of ingot._core.ir, with which the importer of ATen builds graphs.
void bind_ir(nb::module_& ir);
void bind_ir_builder(nb::module_& ir);
void bind_ir_layers(nb::module_& ir);
void bind_ir_math(nb::module_& ir);
void bind_ir_control(nb::module_& ir);
void bind_ir_compile(nb::module_& ir);

}  // namespace ingot::python
