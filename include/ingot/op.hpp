// Custom operators in C++17 and CUDA. docs/custom-operators.md is the guide.
//
//   INGOT_OPERATOR(Scale).input("x", {op::f32}).attribute("factor", 2.0).output("y").cpu(scale);
#pragma once

#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

#pragma GCC visibility push(default)
#include "op_abi.h"
#pragma GCC visibility pop

// All of a library's files share what these define. In ELF, an inline variable would also be shared
// with other libraries.
#ifdef _WIN32
#define INGOT_SHARED_VARIABLE inline
#define INGOT_SHARED_EXPORT __declspec(dllexport) inline
#else
#define INGOT_SHARED_VARIABLE [[gnu::weak]]
#define INGOT_SHARED_EXPORT [[gnu::weak]]
#endif

#ifdef __wasm__
/// Nothing can be caught here, so a model's runtime does that.
extern "C" int32_t ingot_guard_operator(void (*action)(void*), void* argument, char* error);
#endif

#pragma GCC visibility push(hidden)

#include "op_dtype.hpp"

namespace ingot::op {

/// Dense and row-major. `Void` is const for an input.
template <typename Void>
class BasicTensor {
 public:
  explicit BasicTensor(const IngotTensor& tensor) : tensor_(tensor) {}

  DType dtype() const { return {tensor_.dtype}; }
  int rank() const { return tensor_.ndim; }
  /// A negative axis counts from the end.
  int64_t dim(int axis) const {
    if (axis < -rank() || axis >= rank())
      throw std::out_of_range("a tensor has no axis " + std::to_string(axis));
    return tensor_.shape[axis < 0 ? axis + rank() : axis];
  }
  int64_t size() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank(); ++axis) count *= dim(axis);
    return count;
  }

  Void* bytes() const { return static_cast<char*>(tensor_.data) + tensor_.byte_offset; }
  template <typename T>
  auto* data() const {
    if (dtype() != dtype_of<T>())
      throw std::invalid_argument("a tensor is read as a type that it doesn't have");
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(bytes());
  }

 private:
  IngotTensor tensor_;
};

using Input = BasicTensor<const void>;
using Output = BasicTensor<void>;

/// A size during shape inference, where it may stand for one that is chosen when the model runs.
class Size {
 public:
  Size(int64_t value) : value_(value) {}
  Size(const IngotOpSizes* sizes, IngotOpSize handle) : sizes_(sizes), value_(handle) {}

  /// Throws if it is not fixed.
  int64_t value() const {
    int64_t value = value_;
    if (sizes_ && !sizes_->value_of(sizes_->host, handle_in(sizes_), &value))
      throw std::invalid_argument(
          "the operator needs a size to be fixed; give it with --input-shapes");
    return value;
  }

  IngotOpSize handle_in(const IngotOpSizes* sizes) const {
    return sizes_ ? static_cast<IngotOpSize>(value_) : sizes->constant(sizes->host, value_);
  }

  friend Size operator+(Size a, Size b) {
    return combine('+', a, b, [](auto x, auto y) { return x + y; });
  }
  friend Size operator-(Size a, Size b) {
    return combine('-', a, b, [](auto x, auto y) { return x - y; });
  }
  friend Size operator*(Size a, Size b) {
    return combine('*', a, b, [](auto x, auto y) { return x * y; });
  }
  /// Rounds down.
  friend Size operator/(Size a, Size b) {
    return combine('/', a, b, [](auto x, auto y) {
      if (y < 1) throw std::invalid_argument("a size is divided by a number below 1");
      return x / y - (x % y < 0);
    });
  }
  friend Size min(Size a, Size b) {
    return combine('<', a, b, [](auto x, auto y) { return x < y ? x : y; });
  }
  friend Size max(Size a, Size b) {
    return combine('>', a, b, [](auto x, auto y) { return x > y ? x : y; });
  }

 private:
  static Size combine(char operation, Size a, Size b, int64_t (*on_numbers)(int64_t, int64_t)) {
    const IngotOpSizes* sizes = a.sizes_ ? a.sizes_ : b.sizes_;
    if (!sizes) return on_numbers(a.value_, b.value_);
    return {sizes, sizes->combine(sizes->host, operation, a.handle_in(sizes), b.handle_in(sizes))};
  }

  const IngotOpSizes* sizes_ = nullptr;
  /// A handle, if there are `sizes_`.
  int64_t value_;
};

struct Type {
  DType dtype;
  std::vector<Size> shape;
};

class Attributes {
 public:
  Attributes(const IngotOpInfo& info, const IngotTensor* values) : info_(info), values_(values) {}

  /// T is a number, a std::string, or a std::vector of int64_t or double.
  template <typename T>
  T attribute(const std::string& name) const {
    for (int i = 0; i < info_.attribute_count; ++i) {
      if (name == info_.attributes[i].name) return read<T>(Input(values_[i]), name);
    }
    throw std::invalid_argument("the operator asks for the attribute '" + name +
                                "', which it doesn't declare");
  }

 protected:
  static int checked(int position, int count, const char* role) {
    if (position < 0 || position >= count)
      throw std::out_of_range("the operator has no " + (role + (" " + std::to_string(position))));
    return position;
  }

  const IngotOpInfo& info_;

 private:
  template <typename T>
  static T read(const Input& value, const std::string& name) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (value.rank() == 0 && value.dtype() == i64) return static_cast<T>(*value.data<int64_t>());
      if (value.rank() == 0 && std::is_floating_point_v<T>)
        return static_cast<T>(*value.data<double>());
    } else {
      using Item =
          std::conditional_t<std::is_same_v<T, std::string>, uint8_t, typename T::value_type>;
      if (value.rank() == 1 && value.dtype() == dtype_of<Item>())
        return T(value.data<Item>(), value.data<Item>() + value.size());
    }
    throw std::invalid_argument("the attribute '" + name +
                                "' is read as a type that it doesn't have");
  }

  const IngotTensor* values_;
};

/// What an operator's inference sees. It must set each output.
class Inference : public Attributes {
 public:
  Inference(const IngotOpInfo& info, const IngotOpSizes* sizes, const IngotOpType* inputs,
            const IngotTensor* attributes, IngotOpType* outputs)
      : Attributes(info, attributes), sizes_(sizes), inputs_(inputs), outputs_(outputs) {}

  Type input(int position) const {
    const IngotOpType& given = inputs_[checked(position, info_.input_count, "input")];
    Type type{{given.dtype}, {}};
    for (int axis = 0; axis < given.ndim; ++axis)
      type.shape.emplace_back(sizes_, given.shape[axis]);
    return type;
  }

  void set_output(int position, const Type& type) const {
    IngotOpType& output = outputs_[checked(position, info_.output_count, "output")];
    require(type.shape.size() <= INGOT_OP_MAX_RANK, "an output has too many axes");
    output.dtype = type.dtype.abi;
    output.ndim = 0;
    for (const Size& size : type.shape) output.shape[output.ndim++] = size.handle_in(sizes_);
  }

  static void require(bool holds, const std::string& why) {
    if (!holds) throw std::invalid_argument(why);
  }
  /// What can't be told now is checked when the model runs.
  void require_at_most(Size a, Size b, const std::string& why) const {
    sizes_->require(sizes_->host, a.handle_in(sizes_), b.handle_in(sizes_), why.c_str());
  }
  void require_equal(Size a, Size b, const std::string& why) const {
    require_at_most(a, b, why);
    require_at_most(b, a, why);
  }
  void require_equal(const Type& a, const Type& b, const std::string& why) const {
    require(a.dtype == b.dtype && a.shape.size() == b.shape.size(), why);
    for (size_t axis = 0; axis < a.shape.size(); ++axis)
      require_equal(a.shape[axis], b.shape[axis], why);
  }

 private:
  const IngotOpSizes* sizes_;
  const IngotOpType* inputs_;
  IngotOpType* outputs_;
};

/// What a kernel sees. It must write all of each output, and may throw.
class Call : public Attributes {
 public:
  Call(const IngotOpInfo& info, const IngotTensor* tensors, void* stream)
      : Attributes(info, tensors + info.input_count), tensors_(tensors), stream_(stream) {}

  Input input(int position) const {
    return Input(tensors_[checked(position, info_.input_count, "input")]);
  }
  Output output(int position) const {
    return Output(tensors_[info_.input_count + info_.attribute_count +
                           checked(position, info_.output_count, "output")]);
  }
  /// The cudaStream_t to launch on.
  void* stream() const { return stream_; }

 private:
  friend class Definition;

  const IngotTensor* tensors_;
  void* stream_;
};

class Definition;

/// The library's last definition, which links to those before.
INGOT_SHARED_VARIABLE Definition* last_definition = nullptr;  // NOLINT(misc-definitions-in-headers)

class Definition {
 public:
  using Kernel = std::function<void(const Call&)>;

  explicit Definition(const char* name) : earlier_(std::exchange(last_definition, this)) {
    info_.name = name;
  }
  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;

  /// Without types, it takes any.
  Definition& input(const std::string& name, const std::vector<DType>& dtypes = {}) {
    return append(inputs_, port(name, dtypes), info_.inputs, info_.input_count);
  }
  Definition& output(const std::string& name, const std::vector<DType>& dtypes = {}) {
    return append(outputs_, port(name, dtypes), info_.outputs, info_.output_count);
  }

  /// The default gives the type: a number, text, or a std::vector of int64_t or double.
  template <typename T>
  Definition& attribute(const std::string& name, const T& default_value) {
    return append(attributes_, {keep(name).c_str(), 0, as_tensor(default_value)}, info_.attributes,
                  info_.attribute_count);
  }
  /// One that must be given.
  template <typename T>
  Definition& attribute(const std::string& name) {
    attribute(name, T{}).attributes_.back().is_required = 1;
    return *this;
  }

  /// Without it, all inputs must have one type and shape, which each output gets.
  Definition& infer(std::function<void(const Inference&)> inference) {
    inference_ = std::move(inference);
    return *this;
  }

  Definition& cpu(Kernel kernel) {
    info_.devices |= 1U << INGOT_CPU;
    cpu_ = std::move(kernel);
    return *this;
  }

#ifdef __CUDACC__
  /// If there is no kernel for the CPU, tensors from there are copied to the GPU and back.
  Definition& cuda(Kernel kernel) {
    info_.devices |= 1U << INGOT_CUDA;
    cuda_ = [kernel](const Call& call) {
      kernel(call);
      check_cuda(cudaGetLastError());
    };
    if (!cpu_) cpu_ = [this](const Call& call) { run_on_copies(call); };
    return *this;
  }
#endif

  static std::vector<const IngotOpInfo*> all() {
    std::vector<const IngotOpInfo*> infos;
    for (const Definition* x = last_definition; x; x = x->earlier_)
      infos.insert(infos.begin(), &x->info_);
    return infos;
  }

  static int32_t infer_by_name(const char* name, const IngotOpSizes* sizes,
                               const IngotOpType* inputs, const IngotTensor* attributes,
                               IngotOpType* outputs, char* error) {
    return guarded(name, error, [&](const Definition& self) {
      const Inference inference(self.info_, sizes, inputs, attributes, outputs);
      if (self.inference_) return self.inference_(inference);
      for (int i = 1; i < self.info_.input_count; ++i)
        inference.require_equal(inference.input(0), inference.input(i),
                                "the inputs must have one type and one shape");
      for (int i = 0; i < self.info_.output_count; ++i) inference.set_output(i, inference.input(0));
    });
  }

  static int32_t run_by_name(const char* name, const IngotTensor* tensors, void* stream,
                             char* error) {
    return guarded(name, error, [&](const Definition& self) {
      const bool on_cpu =
          tensors[self.info_.input_count + self.info_.attribute_count].device.type == INGOT_CPU;
      const Kernel& kernel = on_cpu ? self.cpu_ : self.cuda_;
      if (!kernel)
        throw std::invalid_argument(on_cpu ? "it has no kernel for the CPU"
                                           : "it has no kernel for CUDA");
      kernel(Call(self.info_, tensors, stream));
    });
  }

 private:
  /// No exception may cross the C interface.
  template <typename Action>
  static int32_t guarded(const char* name, char* error, const Action& action) {
    auto attempt = [&] {
      const Definition* found = last_definition;
      while (found && std::strcmp(found->info_.name, name) != 0) found = found->earlier_;
      if (!found) throw std::invalid_argument("the library has no such operator");
      action(*found);
    };
#ifdef __wasm__
    return ingot_guard_operator([](void* x) { (*static_cast<decltype(attempt)*>(x))(); }, &attempt,
                                error);
#else
    try {
      attempt();
      return 0;
    } catch (const std::exception& thrown) {
      std::snprintf(error, INGOT_OP_ERROR_BYTES, "%s", thrown.what());
    } catch (...) {
      std::snprintf(error, INGOT_OP_ERROR_BYTES, "it threw something that is not a std::exception");
    }
    return 1;
#endif
  }

  template <typename T>
  T& keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return *kept;
  }

  template <typename T>
  Definition& append(std::vector<T>& items, const T& item, const T*& first, int32_t& count) {
    items.push_back(item);
    first = items.data();
    ++count;
    return *this;
  }

  IngotOpPort port(const std::string& name, const std::vector<DType>& dtypes) {
    auto& kept = keep(std::vector<IngotDType>());
    for (const DType dtype : dtypes) kept.push_back(dtype.abi);
    return {keep(name).c_str(), static_cast<int32_t>(kept.size()), kept.data()};
  }

  template <typename T>
  IngotTensor as_tensor(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string>) {
      const std::string text = value;
      return list(std::vector<uint8_t>(text.begin(), text.end()), 1);
    } else if constexpr (std::is_arithmetic_v<T>) {
      using Wide = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
      return list(std::vector<Wide>{static_cast<Wide>(value)}, 0);
    } else {
      static_assert(
          std::is_same_v<T, std::vector<int64_t>> || std::is_same_v<T, std::vector<double>>,
          "a list holds int64_t or double");
      return list(value, 1);
    }
  }

  template <typename T>
  IngotTensor list(const std::vector<T>& items, int32_t rank) {
    return {keep(items).data(),
            {INGOT_CPU, 0},
            rank,
            dtype_of<T>().abi,
            &keep(static_cast<int64_t>(items.size())),
            nullptr,
            0};
  }

#ifdef __CUDACC__
  static void check_cuda(cudaError_t status) {
    if (status != cudaSuccess)
      throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
  }

  void run_on_copies(const Call& call) const {
    const int first_output = info_.input_count + info_.attribute_count;
    std::vector<IngotTensor> copies(call.tensors_,
                                    call.tensors_ + first_output + info_.output_count);
    std::vector<std::shared_ptr<void>> memory;
    const auto bytes = [&](int i) {
      return Input(copies[i]).size() * Input(copies[i]).dtype().bytes();
    };
    for (int i = 0; i < static_cast<int>(copies.size()); ++i) {
      if (i >= info_.input_count && i < first_output) continue;
      check_cuda(cudaMalloc(&copies[i].data, bytes(i)));
      memory.emplace_back(copies[i].data, [](void* data) { cudaFree(data); });
      copies[i].device = {INGOT_CUDA, 0};
      copies[i].byte_offset = 0;
      if (i < first_output)
        check_cuda(
            cudaMemcpy(copies[i].data, call.input(i).bytes(), bytes(i), cudaMemcpyHostToDevice));
    }
    cuda_(Call(info_, copies.data(), nullptr));
    for (int i = first_output; i < static_cast<int>(copies.size()); ++i)
      check_cuda(cudaMemcpy(call.output(i - first_output).bytes(), copies[i].data, bytes(i),
                            cudaMemcpyDeviceToHost));
  }
#endif

  Definition* earlier_;
  IngotOpInfo info_{};
  std::vector<IngotOpPort> inputs_;
  std::vector<IngotOpAttribute> attributes_;
  std::vector<IngotOpPort> outputs_;
  /// What those point to.
  std::vector<std::shared_ptr<void>> kept_;
  std::function<void(const Inference&)> inference_;
  Kernel cpu_;
  Kernel cuda_;
};

}  // namespace ingot::op

#pragma GCC visibility pop

// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" INGOT_SHARED_EXPORT const IngotOpLibrary* ingot_operators() {
  using ingot::op::Definition;
  static const std::vector<const IngotOpInfo*> infos = Definition::all();
  static const IngotOpLibrary library{
      sizeof library, INGOT_OP_ABI_VERSION,      static_cast<int32_t>(infos.size()),
      infos.data(),   Definition::infer_by_name, Definition::run_by_name};
  return &library;
}

/// Starts the definition of an operator, outside any function.
#define INGOT_OPERATOR(name)                                               \
  static ::ingot::op::Definition ingot_definition_of_##name(#name);        \
  [[maybe_unused]] static ::ingot::op::Definition& ingot_operator_##name = \
      ingot_definition_of_##name
