#include <exception>

#include <fmt/ranges.h>
#include <nanobind/stl/filesystem.h>
#include "arguments.hpp"
#include "arrays.hpp"
#include "base/interrupt.hpp"
#include "bindings.hpp"
#include "gil.hpp"
#include "import/onnx/operators.hpp"
#include "ingot/error.hpp"
#include "name.hpp"
#include "session/cache_key.hpp"
#include "session/model_source.hpp"

namespace ingot::python {
namespace {

void raise_as(const char* type_name, const Error& error) {
  const nb::object type = nb::module_::import_("ingot._errors").attr(type_name);
  PyErr_SetObject(type.ptr(), decode_name(error.what()).ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UserError& error) {
    raise_as("UserError", error);
  } catch (const Error& error) {
    raise_as("InternalError", error);
  }
}

}  // namespace

NB_MODULE(_core, scope) {
  // Daemon threads and stored tracebacks keep objects past exit, through no fault of Ingot's.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  set_interrupt_check(run_signal_handlers);
  scope.attr("version") = INGOT_VERSION;
  scope.def("build_digest", [] { return fmt::format("{:02x}", fmt::join(cache_key({}, {}), "")); });
  scope.def("model_digest", [](const std::filesystem::path& path) {
    const emit::Digest digest = without_gil([&] { return ModelSource(path).digest(); });
    return fmt::format("{:02x}", fmt::join(digest, ""));
  });
  scope.attr("newest_onnx_opset") = onnx::kNewestOpset;
  scope.def("onnx_operators", [] {
    nb::dict notes;
    for (const auto& [name, entry] : onnx::all_operators())
      notes[decode_name(name)] = decode_name(entry.note);
    return notes;
  });
  bind_module(scope);
  bind_compile(scope);
  bind_custom(scope);
  bind_devices(scope);
  bind_session(scope);
  bind_nn(scope);
  bind_generate(scope);
  nb::module_ ir = scope.def_submodule("ir");
  bind_ir(ir);
  bind_ir_builder(ir);
  bind_ir_layers(ir);
  bind_ir_math(ir);
  bind_ir_control(ir);
  bind_ir_compile(ir);
}

}  // namespace ingot::python
