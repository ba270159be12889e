#include "device.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "bindings.hpp"
#include "emit/gpu/nvrtc.hpp"
#include "gil.hpp"
#include "ingot/device.hpp"
#include "runtime/cuda_memory.hpp"
#include "target/targets.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

/// It is used only with the GIL, which the owners need to let go, and so is never destroyed.
InFlight& in_flight() {
  static InFlight& all = *new InFlight;
  return all;
}

/// Other streams that a tensor has been handed to may still read it when Python is done with it.
struct Readers {
  Readers(const Readers&) = delete;
  Readers& operator=(const Readers&) = delete;
  explicit Readers(std::shared_ptr<const void> memory) : memory(std::move(memory)) {}

  ~Readers() {
    try {
      for (const CudaStream stream : streams) in_flight().hold(memory, stream);
    } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
      // A stream that is gone reads nothing.
    }
  }

  std::shared_ptr<const void> memory;
  std::vector<CudaStream> streams;
};

struct CudaTensor {
  Tensor tensor;
  /// Where it is being computed.
  void* stream;
  std::shared_ptr<Readers> readers = std::make_shared<Readers>(tensor.owner());
};

/// DLPack calls the default stream 1.
intptr_t dlpack_stream(void* stream) { return stream ? reinterpret_cast<intptr_t>(stream) : 1; }

nb::object copy_to_host(const CudaTensor& self) {
  return to_array(without_gil([&] {
    const CudaStreamScope scope(self.stream);
    return to_device(self.tensor, DeviceKind::Cpu);
  }));
}

std::string device_name(const CudaTensor& self) {
  return fmt::format("cuda:{}", self.tensor.device().id);
}

nb::object export_dlpack(nb::pointer_and_handle<CudaTensor> self, nb::kwargs options) {
  constexpr intptr_t kDoesNotWait = -1;
  const nb::object given = options.attr("pop")("stream", nb::none());
  if (options.get("dl_device", nb::none()).equal(nb::make_tuple(int{INGOT_CPU}, 0)) &&
      !options.get("copy", nb::none()).is(nb::bool_(false)))
    return copy_to_host(*self.p).attr("__dlpack__")(**options);
  const intptr_t reader = given.is_none() ? 1 : nb::cast<intptr_t>(given);
  const CudaStream stream{self.p->tensor.device().id, reinterpret_cast<void*>(reader)};
  if (reader != kDoesNotWait && reader != dlpack_stream(self.p->stream) &&
      !contains(self.p->readers->streams, stream)) {
    stream.follow(self.p->stream);
    self.p->readers->streams.push_back(stream);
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

void* stream_of(nb::handle given) {
  const nb::object handle = nb::hasattr(given, "__cuda_stream__")
                                ? nb::object(given.attr("__cuda_stream__")()[1])
                                : nb::borrow(given);
  uintptr_t address = 0;
  if (!handle.is_none() && !nb::try_cast(handle, address))
    fail("{} is no CUDA stream", printable(nb::repr(given).c_str()));
  return reinterpret_cast<void*>(address);
}

/// Makes a scope of C++'s one for `with`.
template <typename Scope, typename Choice>
struct Entered {
  static nb::class_<Entered> bind(nb::module_& scope, const char* name, const char* about) {
    return nb::class_<Entered>(scope, name, about)
        .def("__enter__",
             [](Entered& self) { self.scopes.push_back(std::make_shared<Scope>(self.choice)); })
        .def("__exit__", [](Entered& self, const nb::args&) { self.scopes.pop_back(); });
  }

  Choice choice;
  std::vector<std::shared_ptr<Scope>> scopes;
};

}  // namespace

std::optional<Tensor> CudaLoans::borrow(nb::handle value) {
  if (!nb::hasattr(value, "__dlpack_device__")) return std::nullopt;
  const nb::object device = value.attr("__dlpack_device__")();
  if (nb::cast<int>(nb::int_(device[0])) != INGOT_CUDA) return std::nullopt;
  in_flight().release_finished();
  // PyTorch lends only the tensors of the current device.
  const CudaDeviceScope there(nb::cast<int>(device[1]));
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
  Tensor tensor(*type, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data(), nullptr,
                {INGOT_CUDA, array.device_id()});
  // Ingot's own tensors know who reads them.
  loans_.push_back({std::make_shared<nb::ndarray<nb::ro>>(std::move(array)), tensor.device().id,
                    nb::isinstance<CudaTensor>(value)});
  return tensor;
}

CudaLoans::~CudaLoans() {
  try {
    for (Loan& loan : loans_) {
      if (!loan.is_own)
        in_flight().hold(std::move(loan.owner), {loan.device, CudaStreamScope::current()});
    }
  } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
    // A device that has failed runs nothing.
  }
}

nb::object to_cuda_tensor(Tensor tensor) {
  return nb::cast(CudaTensor{std::move(tensor), CudaStreamScope::current()});
}

void bind_devices(nb::module_& scope) {
  nb::class_<CudaTensor>(scope, "CudaTensor", "Elements on a CUDA device.")
      .def_prop_ro("shape",
                   [](const CudaTensor& self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro("dtype", [](const CudaTensor& self) { return numpy_dtype(self.tensor.dtype()); })
      .def_prop_ro("device", device_name)
      .def("__repr__",
           [](const CudaTensor& self) {
             return fmt::format("<ingot tensor {}[{}] on {}>", long_name(self.tensor.dtype()),
                                fmt::join(self.tensor.shape(), ","), device_name(self));
           })
      .def("__reduce__",
           [](const CudaTensor& self) {
             return nb::make_tuple(nb::module_::import_("ingot").attr("tensor"),
                                   nb::make_tuple(copy_to_host(self), device_name(self)));
           })
      .def("numpy", copy_to_host, "A copy of the elements.")
      .def("__array__", [](const CudaTensor& self, const nb::args&,
                           const nb::kwargs&) { return copy_to_host(self); })
      .def("__dlpack__", export_dlpack)
      .def("__dlpack_device__", [](const CudaTensor& self) {
        return nb::make_tuple(int{INGOT_CUDA}, self.tensor.device().id);
      });

  using OnDevice = Entered<CudaDeviceScope, int>;
  OnDevice::bind(scope, "cuda_device", "Makes a CUDA device this thread's current one.")
      .def("__init__", [](OnDevice* self, int number) { new (self) OnDevice{number}; });
  using OnStream = Entered<CudaStreamScope, void*>;
  OnStream::bind(scope, "cuda_stream", "Sends this thread's calls to a CUDA stream.")
      .def(
          "__init__",
          [](OnStream* self, nb::handle stream) { new (self) OnStream{stream_of(stream)}; },
          "stream"_a.none());

  scope.def("to_cuda", [](nb::handle array) {
    BorrowedArrays arrays;
    const Tensor source = arrays.borrow(array);
    return to_cuda_tensor(without_gil([&] { return to_device(source, DeviceKind::Cuda); }));
  });
  scope.def("from_cuda", [](nb::handle tensor) {
    BorrowedArrays arrays(DeviceKind::Cuda);
    const Tensor source = arrays.borrow(tensor);
    return to_array(without_gil([&] { return to_device(source, DeviceKind::Cpu); }));
  });
  scope.def("why_no_device", [](std::string_view kind) { return why_no_device(kind_named(kind)); });
  scope.def("look_for_nvrtc_in", emit::gpu::look_for_nvrtc_in);
  scope.def("devices_are_gpus", [](std::string_view kind) {
    std::vector<DeviceInfo> usable = devices(kind_named(kind));
    if (kind == "cuda")
      std::erase_if(usable, [](const DeviceInfo& x) { return x.level < kLeastCudaLevel; });
    return transformed(usable, std::mem_fn(&DeviceInfo::is_gpu));
  });
}

}  // namespace ingot::python
