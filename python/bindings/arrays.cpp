#include "arrays.hpp"

#include <nanobind/ndarray.h>

// NumPy's own interface is several times faster than DLPack's, and knows ml_dtypes' types.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "device.hpp"

namespace ingot::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

/// By DType, or null for a type of ml_dtypes until one is needed, since its import is slow. The
/// references are kept for the life of the process.
std::vector<PyArray_Descr*> descriptors;

const std::vector<DType>& port_types() {
  static const auto types = joined(std::vector(all_dtypes().begin(), all_dtypes().end()),
                                   std::array{DType::C64, DType::C128});
  return types;
}

void find_descriptors() {
  descriptors.resize(port_types().size());
  for (const DType type : port_types()) {
    const nb::str name(long_name(type).data(), long_name(type).size());
    PyArray_Descr*& own = descriptors[static_cast<size_t>(type)];
    if (!own && !PyArray_DescrConverter(name.ptr(), &own)) PyErr_Clear();
  }
}

/// It comes before any other use of NumPy, whose import a program without arrays is spared.
void import_numpy() {
  if (!descriptors.empty()) return;
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  find_descriptors();
}

PyArray_Descr* descriptor_of(DType type) {
  import_numpy();
  if (!descriptors[static_cast<size_t>(type)]) {
    nb::module_::import_("ml_dtypes");  // It teaches NumPy the names of the narrow types.
    find_descriptors();
  }
  return descriptors[static_cast<size_t>(type)];
}

/// NumPy's constructors take over a reference.
PyArray_Descr* new_reference(DType type) {
  Py_INCREF(descriptor_of(type));
  return descriptor_of(type);
}

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// `owner` keeps `data` alive. Without `strides`, which are in bytes, the array is dense.
template <typename Owner>
nb::object view(DType type, std::span<const int64_t> shape, const int64_t* strides, void* data,
                std::unique_ptr<Owner> owner) {
  import_numpy();
  nb::capsule base(owner.get(), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  std::ignore = owner.release();
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, new_reference(type), shape.size(), shape.data(),
                                   strides, data, NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0) throw nb::python_error();
  return array;
}

/// A capsule, or else the value, for nanobind to try its other ways on. It would call `__dlpack__`
/// too, but it drops every exception, and with them a Ctrl-C that comes just then.
nb::object capsule_or_self(nb::handle value) {
  const nb::object method = nb::getattr(value, "__dlpack__", nb::none());
  try {
    if (!method.is_none()) return method(nb::arg("max_version") = nb::make_tuple(1, 1));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
  return nb::borrow(value);
}

nb::object view_of_dlpack(nb::handle value) {
  auto tensor = std::make_unique<nb::ndarray<nb::ro>>();
  if (!nb::try_cast(capsule_or_self(value), *tensor, /*convert=*/false)) {
    fail("a {} is not an array; give a NumPy array or a DLPack tensor",
         quote(Py_TYPE(value.ptr())->tp_name));
  }
  const int device = tensor->device_type();
  if (device == nb::device::cuda::value)
    fail(R"(it is on a CUDA device; copy it to the CPU, or use ingot.compile with target="cuda")");
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value)
    fail("it is on a device of DLPack's type {}; copy it to the CPU", device);
  const auto [code, bits, lanes] = tensor->dtype();
  const std::optional<DType> type = from_abi({code, bits, lanes});
  if (!type) fail("Ingot has no type for its DLPack code {} with {} bits", code, bits);
  if (bits < 8) fail("DLPack may pack several {} into a byte; give a NumPy array", *type);

  const std::span shape(tensor->shape_ptr(), tensor->ndim());
  std::vector<int64_t> strides(tensor->stride_ptr(), tensor->stride_ptr() + tensor->ndim());
  for (int64_t& stride : strides) stride *= size_of(*type);
  void* data = const_cast<void*>(tensor->data());
  return view(*type, shape, strides.data(), data, std::move(tensor));
}

nb::object as_numpy(nb::handle value) {
  import_numpy();
  if (PyArray_Check(value.ptr())) return nb::borrow(value);
  if (PyArray_IsScalar(value.ptr(), Generic)) {
    return checked(PyArray_FromScalar(value.ptr(), nullptr));
  }
  return view_of_dlpack(value);
}

Tensor as_tensor(const IngotTensor& x) {
  return {from_abi(x.dtype).value(), {x.shape, x.shape + x.ndim}, x.data, nullptr, x.device};
}

DType element_type(PyArray_Descr* descriptor) {
  const int number = descriptor->type_num;
  for (const DType type : port_types()) {
    const PyArray_Descr* own =
        number < NPY_USERDEF ? descriptors[static_cast<size_t>(type)] : descriptor_of(type);
    if (own && own->type_num == number) return type;
  }
  // C has two names for some integers, and NumPy keeps them apart.
  for (const DType type : port_types()) {
    const PyArray_Descr* own = descriptors[static_cast<size_t>(type)];
    if (own && PyTypeNum_ISINTEGER(number) && PyArray_EquivTypenums(own->type_num, number))
      return type;
  }
  fail("Ingot has no type for NumPy's {}",
       quote(nb::str(nb::handle(reinterpret_cast<PyObject*>(descriptor))).c_str()));
}

}  // namespace

nb::object numpy_dtype(DType type) {
  return nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(type)));
}

Tensor BorrowedArrays::borrow(nb::handle value) { return as_tensor(lend(value)); }
Tensor BorrowedArrays::borrow_writable(nb::handle value) { return as_tensor(lend_writable(value)); }

IngotTensor BorrowedArrays::lend(Scalar number) {
  // The CPUs that Ingot runs on keep the low bytes first.
  void* bits = new (memory_.allocate(sizeof(uint64_t))) uint64_t(number.bits());
  return {.data = bits, .device = {INGOT_CPU, 0}, .dtype = to_abi(number.dtype())};
}

int64_t* BorrowedArrays::copy_of(std::span<const int64_t> shape) {
  auto* copy = static_cast<int64_t*>(memory_.allocate(shape.size_bytes(), alignof(int64_t)));
  std::ranges::copy(shape, copy);
  return copy;
}

std::optional<IngotTensor> BorrowedArrays::lend_from_cuda(nb::handle value) {
  auto found = device_ == DeviceKind::Cuda ? on_cuda_.borrow(value) : std::nullopt;
  if (!found) return std::nullopt;
  const Tensor& x = *found;
  return IngotTensor{x.data(), x.device(), static_cast<int32_t>(x.shape().size()),
                     to_abi(x.dtype()), copy_of(x.shape())};
}

IngotTensor BorrowedArrays::lend(nb::handle value) {
  if (const std::optional<IngotTensor> on_gpu = lend_from_cuda(value)) return *on_gpu;
  nb::object object = as_numpy(value);
  const DType type = element_type(PyArray_DESCR(as_array(object)));
  if (!PyArray_ISCARRAY_RO(as_array(object))) {
    object = checked(PyArray_FromArray(as_array(object), new_reference(type), NPY_ARRAY_CARRAY_RO));
  }
  PyArrayObject* array = as_array(arrays_.emplace_back(std::move(object)));
  // Another thread may reshape the array while the GIL is released.
  int64_t* shape = copy_of(std::span(PyArray_DIMS(array), PyArray_NDIM(array)));
  return {PyArray_DATA(array), {INGOT_CPU, 0}, PyArray_NDIM(array), to_abi(type), shape};
}

IngotTensor BorrowedArrays::lend_writable(nb::handle value) {
  if (const std::optional<IngotTensor> on_gpu = lend_from_cuda(value)) return *on_gpu;
  const nb::object object = as_numpy(value);
  nb::ndarray<> writable;
  if (PyArray_Check(value.ptr())
          ? !PyArray_ISWRITEABLE(as_array(object))
          : !nb::try_cast(capsule_or_self(value), writable, /*convert=*/false)) {
    fail("it is written to, but is read-only");
  }
  if (!PyArray_ISCARRAY_RO(as_array(object)))
    fail("it is written to, so it must be contiguous, aligned and in the machine's byte order");
  return lend(object);
}

DType dtype_of(nb::handle descriptor) {
  import_numpy();
  if (!PyArray_DescrCheck(descriptor.ptr()))
    fail("a {} is not a NumPy dtype", quote(Py_TYPE(descriptor.ptr())->tp_name));
  return element_type(reinterpret_cast<PyArray_Descr*>(descriptor.ptr()));
}

Scalar to_scalar(nb::handle number, DType type) {
  import_numpy();
  const auto refuse = [&](std::string_view problem) {
    fail("it must be a {}, but {} {}", long_name(type), printable(nb::repr(number).c_str()),
         problem);
  };
  if (PyBool_Check(number.ptr()) || PyArray_IsScalar(number.ptr(), Bool))
    return {type, PyObject_IsTrue(number.ptr())};
  if (is_float(type)) {
    if (PyArray_IsScalar(number.ptr(), Float))
      return {type, PyArrayScalar_VAL(number.ptr(), Float)};
    double real = 0;
    if (!nb::try_cast(number, real)) refuse("is not a real number");
    return {type, real};
  }
  if (!PyIndex_Check(number.ptr())) refuse("is not an integer");
  const nb::object integer = checked(PyNumber_Index(number.ptr()));
  if (uint64_t large = 0; type == DType::U64 && nb::try_cast(integer, large)) return {type, large};
  int64_t whole = 0;
  if (!nb::try_cast(integer, whole) || type == DType::U64 || Scalar(type, whole).to_int() != whole)
    refuse("doesn't fit");
  return {type, whole};
}

nb::object to_array(Tensor tensor) {
  if (tensor.device().type == INGOT_CUDA) return to_cuda_tensor(std::move(tensor));
  auto owner = std::make_unique<Tensor>(std::move(tensor));
  const Tensor& held = *owner;
  return view(held.dtype(), held.shape(), nullptr, held.data(), std::move(owner));
}

Tensor encode_objects(nb::handle value, const std::function<int64_t(nb::handle)>& encode) {
  import_numpy();
  const bool holds_numbers =
      PyArray_Check(value.ptr())
          ? !contains(std::string_view("OSTU"), PyArray_DESCR(as_array(value))->kind)
          : !PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr()) &&
                !PyUnicode_Check(value.ptr());
  if (holds_numbers) fail("it must be an array of strings");
  // The copy keeps each item alive, whatever `encode` runs.
  const nb::object objects = checked(
      PyArray_FromAny(value.ptr(), PyArray_DescrFromType(NPY_OBJECT), 0, 0,
                      NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_FORCECAST, nullptr));
  PyArrayObject* array = as_array(objects);
  Tensor codes(DType::I64, {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)});
  PyObject* const* item = static_cast<PyObject**>(PyArray_DATA(array));
  for (int64_t& code : codes.elements<int64_t>()) {
    code = encode(*item ? *item : Py_None);
    ++item;
  }
  return codes;
}

nb::object decode_objects(const Tensor& codes, const std::function<nb::object(int64_t)>& decode) {
  import_numpy();
  // The items of a new array are null.
  nb::object array =
      checked(PyArray_SimpleNew(codes.shape().size(), codes.shape().data(), NPY_OBJECT));
  auto** item = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const int64_t code : codes.elements<int64_t>()) *item++ = decode(code).release().ptr();
  return array;
}

}  // namespace ingot::python
