#if __cplusplus < 201703L
#error "custom operators in C++ need a compiler for C++17; give it -std=gnu++17"
#endif

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<vector>) && __STDC_HOSTED__
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
#else
// This toolchain has no C++ library. These are the parts of it that kernels use most.
namespace std {

using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t;
using ::memcmp, ::memcpy, ::memmove, ::memset, ::ptrdiff_t, ::size_t, ::strcmp, ::strlen;

#define INGOT_UNARY(name)                                      \
  inline auto name(float x) { return __builtin_##name##f(x); } \
  template <typename T>                                        \
  auto name(T x) {                                             \
    return __builtin_##name(static_cast<double>(x));           \
  }
#define INGOT_BINARY(name)                                                   \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }  \
  template <typename T, typename U>                                          \
  double name(T x, U y) {                                                    \
    return __builtin_##name(static_cast<double>(x), static_cast<double>(y)); \
  }
// clang-format off
INGOT_UNARY(fabs) INGOT_UNARY(floor) INGOT_UNARY(ceil) INGOT_UNARY(trunc) INGOT_UNARY(round)
INGOT_UNARY(lround) INGOT_UNARY(rint) INGOT_UNARY(lrint) INGOT_UNARY(nearbyint) INGOT_UNARY(sqrt)
INGOT_UNARY(cbrt) INGOT_UNARY(exp) INGOT_UNARY(exp2) INGOT_UNARY(expm1) INGOT_UNARY(log)
INGOT_UNARY(log2) INGOT_UNARY(log10) INGOT_UNARY(log1p) INGOT_UNARY(sin) INGOT_UNARY(cos)
INGOT_UNARY(tan) INGOT_UNARY(asin) INGOT_UNARY(acos) INGOT_UNARY(atan) INGOT_UNARY(sinh)
INGOT_UNARY(cosh) INGOT_UNARY(tanh) INGOT_UNARY(erf) INGOT_UNARY(erfc)
INGOT_BINARY(pow) INGOT_BINARY(atan2) INGOT_BINARY(hypot) INGOT_BINARY(fmod) INGOT_BINARY(fmin)
INGOT_BINARY(fmax) INGOT_BINARY(copysign)
    // clang-format on

    inline float abs(float x) {
  return fabs(x);
}
inline double abs(double x) { return fabs(x); }
template <typename T>
auto abs(T x) {
  return x < 0 ? -x : +x;
}
template <typename T>
constexpr const T& min(const T& a, const T& b) {
  return b < a ? b : a;
}
template <typename T>
constexpr const T& max(const T& a, const T& b) {
  return a < b ? b : a;
}
template <typename T>
constexpr const T& clamp(const T& x, const T& low, const T& high) {
  return min(max(x, low), high);
}

template <typename T>
class initializer_list {
 public:
  constexpr initializer_list() = default;
  constexpr const T* begin() const { return first_; }
  constexpr const T* end() const { return first_ + count_; }
  constexpr size_t size() const { return count_; }

 private:
  constexpr initializer_list(const T* first, size_t count) : first_(first), count_(count) {}

  const T* first_ = nullptr;
  size_t count_ = 0;
};

// The rest is only declared, for inference and for what is thrown, which are never run.
template <typename T>
struct vector {
  using value_type = T;
  vector();
  vector(initializer_list<T> items);
  vector(const T* first, const T* last);
  size_t size() const;
  bool empty() const;
  T& operator[](size_t i) const;
  T& at(size_t i) const;
  T& front() const;
  T& back() const;
  T* begin() const;
  T* end() const;
  void push_back(const T& item);
  void emplace_back(const T& item);
  void pop_back();
  void clear();
  T* insert(const T* before, const T& item);
  T* erase(const T* item);
};

struct string : vector<char> {
  using vector<char>::vector;
  string(const char* text);
};
string operator+(const string& a, const string& b);
bool operator==(const string& a, const string& b);
bool operator!=(const string& a, const string& b);
string to_string(double number);

struct runtime_error {
  explicit runtime_error(const string& why);
};
using logic_error = runtime_error;
using domain_error = runtime_error;
using invalid_argument = runtime_error;
using out_of_range = runtime_error;

}  // namespace std
#endif
