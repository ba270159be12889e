#include "arguments.hpp"

namespace ingot::python {

Tensor borrow_input(BorrowedArrays& arrays, std::string_view name, nb::handle value) {
  return with_context([&] { return "input " + quote(name); }, [&] { return arrays.borrow(value); });
}

std::vector<NamedTensor> borrow_inputs(BorrowedArrays& arrays, const nb::dict& feeds) {
  std::vector<NamedTensor> inputs;
  for (const auto [key, value] : feeds) {
    std::string name = encode_name(key);
    Tensor tensor = borrow_input(arrays, name, value);
    inputs.push_back({std::move(name), std::move(tensor)});
  }
  return inputs;
}

nb::tuple describe(const std::vector<TensorInfo>& infos) {
  const nb::object make = nb::module_::import_("ingot._tensor_info").attr("TensorInfo");
  nb::list described;
  for (const TensorInfo& info : infos) {
    nb::list shape;
    for (size_t axis = 0; axis < info.shape.size(); ++axis) {
      const int64_t size = info.shape[axis];
      shape.append(size < 0 ? nb::object(decode_name(info.dim_names[axis])) : nb::int_(size));
    }
    described.append(make(decode_name(info.name), numpy_dtype(info.dtype), nb::tuple(shape),
                          info.may_share ? nb::object(decode_name(*info.may_share)) : nb::none()));
  }
  return nb::tuple(described);
}

void run_signal_handlers() {
  // Only the main thread runs them, so the others needn't wait for the GIL.
  if (gettid() != getpid()) return;
  const nb::gil_scoped_acquire gil;
  if (gil.is_valid() && PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace ingot::python
