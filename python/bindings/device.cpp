#include "device.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "base/check.hpp"
#include "base/vectors.hpp"
#include "bindings.hpp"
#include "gil.hpp"
#include "ingot/device.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

struct CudaTensor {
  Tensor tensor;
  /// Where it is being computed.
  void* stream;
  bool is_ready = false;
};

/// DLPack calls the default stream 1.
intptr_t dlpack_stream(void* stream) { return stream ? reinterpret_cast<intptr_t>(stream) : 1; }

nb::object copy_to_host(const CudaTensor& self) {
  return to_array(without_gil([&] {
    const CudaStreamScope scope(self.stream);
    return to_device(self.tensor, DeviceKind::Cpu);
  }));
}

nb::object export_dlpack(nb::pointer_and_handle<CudaTensor> self, nb::kwargs options) {
  constexpr intptr_t kDoesNotWait = -1;
  const nb::object given = options.attr("pop")("stream", nb::none());
  const intptr_t reader = given.is_none() ? 1 : nb::cast<intptr_t>(given);
  if (!self.p->is_ready && reader != kDoesNotWait && reader != dlpack_stream(self.p->stream)) {
    const CudaStreamScope scope(self.p->stream);
    without_gil(CudaStreamScope::synchronize);
    self.p->is_ready = true;
  }
  const Tensor& x = self.p->tensor;
  const std::vector<size_t> shape(x.shape().begin(), x.shape().end());
  const auto [code, bits, lanes] = to_abi(x.dtype());
  const nb::ndarray<nb::array_api> array(x.data(), shape.size(), shape.data(), self.h, nullptr,
                                         {code, bits, lanes}, INGOT_CUDA, x.device().id);
  return nb::cast(array, nb::rv_policy::reference).attr("__dlpack__")(**options);
}

DeviceKind kind_named(std::string_view name) {
  return name == "cuda"     ? DeviceKind::Cuda
         : name == "opencl" ? DeviceKind::OpenCl
                            : DeviceKind::Cpu;
}

struct StreamScope {
  uintptr_t stream;
  std::optional<CudaStreamScope> entered;
};

}  // namespace

std::optional<std::pair<Tensor, nb::object>> borrow_from_cuda(nb::handle value) {
  if (!nb::hasattr(value, "__dlpack_device__") ||
      nb::cast<int>(nb::int_(value.attr("__dlpack_device__")()[0])) != INGOT_CUDA)
    return std::nullopt;
  nb::ndarray<nb::ro> array;
  const nb::object capsule =
      value.attr("__dlpack__")("stream"_a = dlpack_stream(CudaStreamScope::current()));
  if (!nb::try_cast(capsule, array, /*convert=*/false)) fail("it gives no DLPack tensor");
  const auto [code, bits, lanes] = array.dtype();
  const std::optional<DType> type = from_abi({code, bits, lanes});
  if (!type || bits < 8) fail("Ingot takes no DLPack code {} with {} bits", code, bits);
  for (int64_t axis = array.ndim(), stride = 1; axis-- > 0; stride *= array.shape(axis)) {
    if (array.size() > 0 && array.shape(axis) > 1 && array.stride(axis) != stride)
      fail("it is on the GPU, so it must be contiguous");
  }
  const Tensor tensor(*type, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data(),
                      nullptr, {INGOT_CUDA, array.device_id()});
  return std::pair(tensor,
                   nb::capsule(new nb::ndarray<nb::ro>(std::move(array)), [](void* held) noexcept {
                     delete static_cast<nb::ndarray<nb::ro>*>(held);
                   }));
}

nb::object to_cuda_tensor(Tensor tensor) {
  return nb::cast(CudaTensor{std::move(tensor), CudaStreamScope::current()});
}

void bind_devices(nb::module_& scope) {
  nb::class_<CudaTensor>(scope, "CudaTensor", "Elements on a CUDA device.")
      .def_prop_ro("shape",
                   [](const CudaTensor& self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro("dtype", [](const CudaTensor& self) { return numpy_dtype(self.tensor.dtype()); })
      .def_prop_ro("device", [](const CudaTensor&) { return "cuda"; })
      .def("numpy", copy_to_host, "A copy of the elements.")
      .def("__array__", [](const CudaTensor& self, const nb::args&,
                           const nb::kwargs&) { return copy_to_host(self); })
      .def("__dlpack__", export_dlpack)
      .def("__dlpack_device__", [](const CudaTensor& self) {
        return nb::make_tuple(int{INGOT_CUDA}, self.tensor.device().id);
      });

  nb::class_<StreamScope>(scope, "cuda_stream", "Sends this thread's calls to a CUDA stream.")
      .def("__init__", [](StreamScope* self, uintptr_t stream) { new (self) StreamScope{stream}; })
      .def("__enter__",
           [](StreamScope& self) { self.entered.emplace(reinterpret_cast<void*>(self.stream)); })
      .def("__exit__", [](StreamScope& self, const nb::args&) { self.entered.reset(); });

  scope.def("to_cuda", [](nb::handle array) {
    BorrowedArrays arrays;
    const Tensor source = arrays.borrow(array);
    return CudaTensor{without_gil([&] { return to_device(source, DeviceKind::Cuda); }), nullptr,
                      true};
  });
  scope.def("devices_are_gpus", [](std::string_view kind) {
    return transformed(devices(kind_named(kind)), std::mem_fn(&DeviceInfo::is_gpu));
  });
}

}  // namespace ingot::python
