#include "ingot/nn/shape.hpp"

#include <fmt/ranges.h>

#include "base/limits.hpp"
#include "nn/tracing.hpp"

namespace ingot::nn {

Size::Size(const Sym& expression) : expression_(std::make_shared<const Sym>(expression)) {}

Size::Size(const std::string& name) : Size(Sym::dim(name)) {
  if (name.empty() || name.starts_with('?')) fail("{} can't name a size", quote(name));
}

Size Size::of(int64_t fixed) { return Size(Sym(fixed)); }
std::optional<int64_t> Size::fixed() const { return expression_->constant(); }
std::string Size::str() const { return expression_->str(); }

Size operator+(const Size& a, const Size& b) { return Size(a.expression() + b.expression()); }
Size operator-(const Size& a, const Size& b) { return Size(a.expression() - b.expression()); }
Size operator*(const Size& a, const Size& b) { return Size(a.expression() * b.expression()); }
bool operator==(const Size& a, const Size& b) { return a.expression() == b.expression(); }

Size operator/(const Size& a, const Size& b) {
  if (b.fixed().value_or(1) < 1) fail("a size can't be divided by {}", b);
  return Size(a.expression() / b.expression());
}

Shape::Shape(DType dtype, Dims dims) : dtype_(dtype), dims_(std::move(dims)) {
  if (rank() > kMaxRank) fail("a rank of {} is past the limit of {}", rank(), kMaxRank);
  for (const Dim& dim : dims_) {
    if (dim.size.fixed().value_or(0) < 0) fail("{} has a negative size", *this);
    if (!dim.tag.empty() && std::ranges::count(dims_, dim.tag, &Dim::tag) > 1)
      fail("{} has the tag {} twice", *this, quote(dim.tag));
  }
}

Shape::Shape(const Tensor& tensor)
    : Shape(tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}) {}

Tags Shape::tags() const { return transformed(dims_, std::mem_fn(&Dim::tag)); }
bool Shape::has(const std::string& tag) const { return !tag.empty() && contains(tags(), tag); }

int Shape::position(const Axis& axis) const {
  if (const int* number = std::get_if<int>(&axis)) {
    if (*number < -rank() || *number >= rank()) fail("{} has no axis {}", *this, *number);
    return *number < 0 ? *number + rank() : *number;
  }
  const auto& tag = std::get<std::string>(axis);
  if (!has(tag)) fail("{} has no axis {}", *this, quote(tag));
  return std::ranges::find(dims_, tag, &Dim::tag) - dims_.begin();
}

Shape Shape::tagged(const Tags& tags) const {
  const size_t gap = std::ranges::find(tags, "...") - tags.begin();
  const size_t gaps = std::ranges::count(tags, "...");
  if (gaps > 1 || (gaps == 0 ? tags.size() != dims_.size() : tags.size() - 1 > dims_.size()))
    fail("the tags {} don't fit the {} axes of {}", fmt::join(transformed(tags, quote), ", "),
         rank(), *this);
  Dims dims = dims_;
  for (size_t i = 0; i < tags.size(); ++i) {
    if (i != gap) dims[i < gap ? i : dims.size() - (tags.size() - i)].tag = tags[i];
  }
  return {dtype_, dims};
}

std::string Shape::str() const {
  const auto text = [](const Dim& x) {
    return printable((x.tag.empty() ? "" : x.tag + "=") + x.size.str());
  };
  return fmt::format("{}[{}]", dtype_, fmt::join(transformed(dims_, text), ", "));
}

}  // namespace ingot::nn
