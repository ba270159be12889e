#include "import/mlir/standard/affine_map.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "import/mlir/cursor.hpp"
#include "import/mlir/elements.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {

class AffineMap::Reader : Cursor {
 public:
  Reader(std::string_view text, const Lines& lines, AffineMap& map)
      : Cursor(text, lines), map_(map) {}

  void read() {
    const auto declare = [&] { names_.emplace(word("a name"), map_.arity_++); };
    expect("(");
    list_until(")", declare);
    if (accept("[")) list_until("]", declare);
    for (const char* token : {"->", "("}) expect(token);
    list_until(")", [&] { read_sum(); });
    if (!is_at_end()) fail_expecting("'>'");
  }

 private:
  using enum Step::Kind;

  void read_sum() {
    read_product();
    while (peek() == '+' || peek() == '-') {
      const Step::Kind kind = accept("+") ? Add : (expect("-"), Subtract);
      read_product();
      map_.steps_.push_back({kind});
    }
  }

  void read_product() {
    read_factor();
    while (const std::optional<Step::Kind> kind = accept("*")          ? std::optional(Multiply)
                                                  : accept("floordiv") ? std::optional(Floor)
                                                  : accept("ceildiv")  ? std::optional(Ceil)
                                                  : accept("mod")      ? std::optional(Modulo)
                                                                       : std::nullopt) {
      read_factor();
      map_.steps_.push_back({*kind});
    }
  }

  void read_factor() {
    if (accept("(")) {
      nested([&] { read_sum(); });
      return expect(")");
    }
    if (accept("-")) {
      map_.steps_.push_back({Number, 0});
      nested([&] { read_factor(); });
      return map_.steps_.push_back({Subtract});
    }
    const std::string_view name = word("a dimension, a symbol or a number");
    if (names_.contains(name)) return map_.steps_.push_back({Argument, names_[name]});
    if (name[0] < '0' || name[0] > '9')
      fail_at(name.data(), fmt::format("the map doesn't declare {}", quote(name)));
    map_.steps_.push_back({Number, parse_scalar(name, DType::I64).to_int()});
  }

  AffineMap& map_;
  std::map<std::string_view, int> names_;
};

AffineMap::AffineMap(const Attribute& attribute, const Lines& lines) {
  if (attribute.kind != Attribute::Kind::Opaque || attribute.text.empty())
    fail("a map must be an affine_map<...>");
  Reader(attribute.text, lines, *this).read();
}

namespace {

/// A product of sums grows quickly when it is multiplied out.
Sym kept_small(Sym x) {
  if (complexity(x) > kMaxSizeComplexity) fail("an index map is too complex");
  return x;
}
Value kept_small(Value x) { return x; }

Sym floor_divide(const Sym& a, const Sym& b) {
  if (provably_le(b, 0)) fail("an index map divides by {}", b);
  return a / b;
}

}  // namespace

template <typename T>
std::vector<T> AffineMap::run(const std::vector<T>& arguments,
                              const std::function<T(int64_t)>& number) const {
  using enum Step::Kind;
  check_count("a map's arguments", arguments.size(), arity_);
  std::vector<T> stack;
  for (const auto& [kind, value] : steps_) {
    if (kind == Argument || kind == Number) {
      stack.push_back(kind == Number ? number(value) : arguments[value]);
      continue;
    }
    const T b = stack.back();
    stack.pop_back();
    T& a = stack.back();
    a = kept_small(kind == Add        ? a + b
                   : kind == Subtract ? a - b
                   : kind == Multiply ? a * b
                   : kind == Floor    ? floor_divide(a, b)
                   : kind == Ceil     ? floor_divide(a + b - 1, b)
                                      : a - floor_divide(a, b) * b);
  }
  return stack;
}

Index AffineMap::operator()(const Index& arguments) const {
  return run<Sym>(arguments, [](int64_t x) { return x; });
}

Values AffineMap::operator()(Graph& graph, const Values& arguments) const {
  return run<Value>(arguments, [&](int64_t x) { return dim_value(graph, x); });
}

}  // namespace ingot::mlir
