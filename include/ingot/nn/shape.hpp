// Shapes whose axes may have names.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {
class Sym;
}

namespace ingot::nn {

/// A number, the name of one that is chosen at run time, or arithmetic on those.
class Size {
 public:
  Size(std::integral auto fixed) : Size(of(fixed)) {}
  Size(const char* name) : Size(std::string(name)) {}
  Size(const std::string& name);
  explicit Size(const Sym& expression);

  std::optional<int64_t> fixed() const;
  std::string str() const;
  const Sym& expression() const { return *expression_; }

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Rounds down.
  friend Size operator/(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b);

 private:
  static Size of(int64_t fixed);

  std::shared_ptr<const Sym> expression_;
};

struct Dim {
  Dim(std::string tag, Size size) : tag(std::move(tag)), size(std::move(size)) {}
  Dim(std::integral auto size) : size(size) {}
  bool operator==(const Dim&) const = default;

  /// Empty if it has none.
  std::string tag;
  Size size;
};

using Dims = std::vector<Dim>;
using Tags = std::vector<std::string>;

/// A tag, or a position, which counts from the end if it is negative.
using Axis = std::variant<int, std::string>;

class Shape {
 public:
  /// As in {DType::F32, {{"batch", 1}, {"s", "length"}, {"d", 576}}}. Tags must differ.
  Shape(DType dtype, Dims dims = {});
  explicit Shape(const Tensor& tensor);

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  Tags tags() const;
  bool has(const std::string& tag) const;
  /// From 0. A UserError if there is no such axis.
  int position(const Axis& axis) const;
  const Size& operator[](const Axis& axis) const { return dims_[position(axis)].size; }

  /// One tag for each axis. "..." stands for any number of axes, which keep theirs.
  Shape tagged(const Tags& tags) const;

  /// As in "f32[batch=1, s=length, 576]".
  std::string str() const;
  bool operator==(const Shape&) const = default;

 private:
  DType dtype_;
  Dims dims_;
};

}  // namespace ingot::nn
