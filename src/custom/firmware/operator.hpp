// What <ingot/op.hpp> is in firmware: the same words, with no heap, exceptions or constructors.
// INGOT_LIBRARY is a name that no other library or model has.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

namespace ingot::op {
inline namespace INGOT_LIBRARY {

/// The library's `setjmp` would lose the registers of a Cortex-M's floating-point unit.
inline void* way_out[5];

/// Ends the operator's call with a fault. No destructor runs.
[[noreturn, gnu::noinline]] inline void stop() { __builtin_longjmp(way_out, 1); }

/// Takes what a kernel would have thrown.
struct Thrown {
  template <typename T>
  void operator=(const T&) const {}
};

template <typename Void>
class BasicTensor {
 public:
  explicit BasicTensor(const IngotTensor& tensor) : tensor_(&tensor) {}

  DType dtype() const { return {tensor_->dtype}; }
  int rank() const { return static_cast<int>(tensor_->ndim); }
  int64_t dim(int axis) const {
    if (axis < -rank() || axis >= rank()) stop();
    return tensor_->shape[axis < 0 ? axis + rank() : axis];
  }
  /// The model puts it after the sizes. It fits a word, and loops are shorter for knowing that.
  int64_t size() const { return static_cast<int32_t>(tensor_->shape[rank()]); }

  Void* bytes() const { return tensor_->data; }
  template <typename T>
  auto* data() const {
    if (dtype() != dtype_of<T>()) stop();
    return as<T>(bytes());
  }

 private:
  template <typename T>
  static T* as(void* bytes) {
    return static_cast<T*>(bytes);
  }
  template <typename T>
  static const T* as(const void* bytes) {
    return static_cast<const T*>(bytes);
  }

  const IngotTensor* tensor_;
};

using Input = BasicTensor<const void>;
using Output = BasicTensor<void>;

/// An attribute that would be an `Owner`, a string or a vector, as it lies in flash.
template <typename Owner>
struct List {
  using value_type = typename Owner::value_type;

  const value_type* data() const { return first; }
  const value_type* begin() const { return first; }
  const value_type* end() const { return first + count; }
  size_t size() const { return count; }
  bool empty() const { return count == 0; }
  const value_type& operator[](size_t i) const { return first[i]; }
  const value_type& at(size_t i) const {
    if (i >= count) stop();
    return first[i];
  }
  const value_type& front() const { return first[0]; }
  const value_type& back() const { return first[count - 1]; }
  bool operator==(const char* text) const {
    return strlen(text) == count && memcmp(first, text, count) == 0;
  }
  bool operator!=(const char* text) const { return !(*this == text); }
  operator Owner() const { return Owner(begin(), end()); }

  const value_type* first;
  size_t count;
};

/// The model has called an operator with these.
struct Operands {
  int input_count;
  int attribute_count;
  int output_count;
  const char* const* attribute_names;
};

class Call {
 public:
  Call(const Operands& operands, const IngotTensor* tensors)
      : operands_(operands), tensors_(tensors) {}

  Input input(int position) const {
    if (position < 0 || position >= operands_.input_count) stop();
    return Input(tensors_[position]);
  }
  Output output(int position) const {
    if (position < 0 || position >= operands_.output_count) stop();
    return Output(tensors_[operands_.input_count + operands_.attribute_count + position]);
  }
  void* stream() const { return nullptr; }

  template <typename T>
  auto attribute(const char* name) const {
    const Input value = named(name);
    if constexpr (__is_class(T)) {
      using Item = typename T::value_type;
      if (value.rank() != 1 || value.dtype() != (sizeof(Item) == 1 ? u8 : dtype_of<Item>())) stop();
      return List<T>{static_cast<const Item*>(value.bytes()), static_cast<size_t>(value.size())};
    } else {
      if (value.rank() != 0) stop();
      if (value.dtype() == i64) return static_cast<T>(*value.data<int64_t>());
      if (dtype_of<T>().abi.code != INGOT_FLOAT) stop();
      return static_cast<T>(*value.data<double>());
    }
  }

 private:
  Input named(const char* name) const {
    for (int i = 0; i < operands_.attribute_count; ++i) {
      if (strcmp(name, operands_.attribute_names[i]) == 0)
        return Input(tensors_[operands_.input_count + i]);
    }
    stop();
  }

  Operands operands_;
  const IngotTensor* tensors_;
};

// Shapes were inferred when the model was compiled, so that code only has to make sense here.
struct Size {
  Size(int64_t value);
  int64_t value() const;
};
Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator*(Size a, Size b);
Size operator/(Size a, Size b);
Size min(Size a, Size b);
Size max(Size a, Size b);

struct Type {
  DType dtype;
  std::vector<Size> shape;
};

struct Inference {
  template <typename T>
  T attribute(const std::string& name) const;
  Type input(int position) const;
  void set_output(int position, const Type& type) const;
  static void require(bool holds, const std::string& why);
  void require_at_most(Size a, Size b, const std::string& why) const;
  void require_equal(Size a, Size b, const std::string& why) const;
  void require_equal(const Type& a, const Type& b, const std::string& why) const;
};

/// All but the kernel is dropped, and that is a constant.
struct Definition {
  using Kernel = void (*)(const Call&);

  constexpr Definition input(const char*, std::initializer_list<DType> = {}) const { return *this; }
  constexpr Definition output(const char*, std::initializer_list<DType> = {}) const {
    return *this;
  }
  template <typename T = void, typename... Default>
  constexpr Definition attribute(const char* = nullptr, const Default&...) const {
    return *this;
  }
  template <typename Function>
  constexpr Definition infer(const Function&) const {
    return *this;
  }
  constexpr Definition cpu(Kernel function_or_lambda_without_captures) const {
    return {function_or_lambda_without_captures};
  }

  [[gnu::noinline]] int run(const Call& call) const {
    if (__builtin_setjmp(way_out)) return 1;
    kernel(call);
    return 0;
  }

  Kernel kernel;
};

}  // namespace INGOT_LIBRARY
}  // namespace ingot::op

#pragma GCC diagnostic pop

#define INGOT_PASTED(library, name) library##name
// GCC takes a lambda's variables for extern too, if the definition says that.
#define INGOT_DEFINITION(library, name)                                 \
  extern "C" const ::ingot::op::Definition INGOT_PASTED(library, name); \
  constexpr ::ingot::op::Definition INGOT_PASTED(library, name) = ::ingot::op::Definition()
#define INGOT_OPERATOR(name) INGOT_DEFINITION(INGOT_LIBRARY, _is_##name)

// A default such as a std::vector would be built on the heap. The model passes every value.
#define attribute(...) attribute()
#define throw true ? ::ingot::op::stop() : ::ingot::op::Thrown() =
