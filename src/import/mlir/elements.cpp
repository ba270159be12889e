#include "import/mlir/elements.hpp"

#include <charconv>
#include <cmath>

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/text.hpp"
#include "import/mlir/cursor.hpp"

namespace ingot::mlir {
namespace {

std::vector<uint8_t> decode_hex(std::string_view digits) {
  if (!digits.starts_with("0x") || digits.size() % 2 != 0)
    fail("a constant's string must be 0x and pairs of hexadecimal digits");
  std::vector<uint8_t> bytes(digits.size() / 2 - 1);
  bool is_valid = true;
  const auto value = [&](unsigned char c) {
    is_valid &= (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'f');
    return (c & 15) + 9 * (c >> 6);
  };
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = value(digits[2 * i + 2]) << 4 | value(digits[2 * i + 3]);
  if (!is_valid) fail("a constant's string holds more than hexadecimal digits");
  return bytes;
}

/// MLIR prints each byte that isn't plain ASCII as a backslash and two hexadecimal digits.
std::string unescaped(std::string_view text) {
  std::string result;
  for (size_t at = 0; (at = text.find('\\')) < text.size() - 1 && !text.empty();) {
    const char next = text[at + 1];
    const std::string_view digits = text.substr(at + 1, 2);
    uint8_t byte = 0;
    const bool is_hex = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    result.append(text.substr(0, at));
    result += is_hex ? static_cast<char>(byte) : next == 'n' ? '\n' : next == 't' ? '\t' : next;
    text.remove_prefix(at + 1 + (is_hex ? digits.size() : 1));
  }
  return result.append(text);
}

/// An i48 is written in six bytes, and held in eight.
std::vector<uint8_t> widened_i48(std::span<const uint8_t> bytes) {
  constexpr size_t kWritten = 6;
  std::vector<uint8_t> wide;
  for (size_t i = 0; i < bytes.size(); ++i) {
    wide.push_back(bytes[i]);
    if (i % kWritten == kWritten - 1) wide.insert(wide.end(), 2, bytes[i] < 0x80 ? 0 : 0xFF);
  }
  return wide;
}

Tensor from_bytes(std::span<const uint8_t> bytes, const Type& type) {
  std::vector<uint8_t> wide;
  if (type.element == DType::I64 && type.text.find("i48") != std::string_view::npos)
    bytes = wide = widened_i48(bytes);
  const Tensor outline(type.element, type.shape, nullptr, nullptr);
  // Older versions of MLIR pack booleans into bits.
  const bool is_packed = type.element == DType::Bool && bytes.size() != outline.size() &&
                         bytes.size() == (outline.size() + 7) / 8;
  if (!is_packed && bytes.size() != outline.byte_size() && bytes.size() != size_of(type.element))
    fail("{} takes {} bytes, and the constant has {}", printable(type.text), outline.byte_size(),
         bytes.size());
  Tensor tensor(type.element, is_packed || bytes.size() == outline.byte_size()
                                  ? type.shape
                                  : std::vector<int64_t>());
  const std::span<uint8_t> own = tensor.elements<uint8_t>();
  if (bit_width(type.element) >= 8) {
    std::ranges::copy(bytes, own.begin());
    return tensor;
  }
  for (size_t i = 0; i < own.size(); ++i)
    own[i] = (is_packed ? bytes[i / 8] >> i % 8 : bytes[i]) & ((1 << bit_width(type.element)) - 1);
  return tensor;
}

class ListReader {
 public:
  ListReader(Cursor& in, const Type& type) : in_(in), type_(type) {}

  Tensor read() {
    const bool is_splat = in_.peek() != '[' && !in_.is_at_end();
    if (!in_.is_at_end()) is_splat ? read_element() : read_list(0);
    if (!in_.is_at_end()) in_.fail_expecting("'>'");
    const std::vector<int64_t> shape = is_splat ? std::vector<int64_t>() : type_.shape;
    if (parts_.empty() && Tensor(type_.element, shape, nullptr, nullptr).size() > 0)
      fail("the constant has no elements");
    Tensor tensor(type_.element, shape);
    const Tensor parts = as_parts(tensor);
    for (size_t i = 0; i < parts_.size(); ++i) set_element(parts, i, parts_[i]);
    return tensor;
  }

 private:
  void read_number() {
    const std::string_view word = in_.word("a number");
    try {
      parts_.push_back(parse_scalar(word, part_type(type_.element)));
    } catch (const UserError& error) {
      in_.fail_at(word.data(), error.what());
    }
  }

  void read_element() {
    if (!is_complex(type_.element)) return read_number();
    for (const char* before : {"(", ","}) {
      in_.expect(before);
      read_number();
    }
    in_.expect(")");
  }

  void read_list(size_t axis) {
    if (axis == type_.shape.size()) return read_element();
    const char* start = in_.place();
    int64_t count = 0;
    in_.expect("[");
    in_.list_until("]", [&] {
      read_list(axis + 1);
      ++count;
    });
    if (count != type_.shape[axis])
      in_.fail_at(start, fmt::format("the list has {} elements, and axis {} of {} has {}", count,
                                     axis, printable(type_.text), type_.shape[axis]));
  }

  Cursor& in_;
  const Type& type_;
  std::vector<Scalar> parts_;
};

}  // namespace

Scalar parse_scalar(std::string_view word, DType type) {
  if (word == "true" || word == "false") return {type, word == "true"};
  const bool is_negative = word.starts_with('-');
  const bool is_hex = word.substr(is_negative).starts_with("0x");
  const auto is_all = [&](std::from_chars_result x) {
    return x.ec == std::errc() && x.ptr == word.end();
  };
  if (is_float(type) && !is_hex) {
    // MLIR, too, reads every float as a double.
    if (double real = 0; is_all(std::from_chars(word.begin(), word.end(), real)))
      return {type, real};
  } else if (uint64_t size = 0; is_all(std::from_chars(word.begin() + is_negative + 2 * is_hex,
                                                       word.end(), size, is_hex ? 16 : 10))) {
    // An integer without a sign of its own may be written either way.
    const uint64_t all_ones = ~uint64_t{0} >> (64 - bit_width(type));
    const bool fits =
        is_negative
            ? !is_float(type) &&
                  size <= (is_signed_integer(type) || type == DType::Bool ? all_ones / 2 + 1 : 0)
            : size <= all_ones;
    if (fits) return Scalar::from_bits(type, is_negative ? -size : size);
  }
  fail("{} is not a number that {} holds", quote(word), type);
}

Tensor read_elements(const Attribute& attribute, const Type& type, const Module& module,
                     const Lines& lines) {
  if (attribute.elements) return *attribute.elements;
  if (type.kind != Type::Kind::Tensor) fail("the type {} is not supported", printable(type.text));
  Cursor in(attribute.text, lines);
  if (attribute.kind == Attribute::Kind::Word && type.shape.empty() && !is_complex(type.element)) {
    const Tensor number(type.element, {});
    set_element(number, 0, parse_scalar(attribute.text, type.element));
    return number;
  }
  if (attribute.kind == Attribute::Kind::Dense)
    return *(attribute.elements = in.peek() == '"' ? from_bytes(decode_hex(in.string()), type)
                                                   : ListReader(in, type).read());
  if (attribute.kind != Attribute::Kind::Resource)
    fail("a constant must be dense<...> or dense_resource<...>");

  const std::string_view name = in.peek() == '"' ? in.string() : in.accept_word();
  if (!module.resources.contains(name))
    fail("the resource {} is not in the file; print the module without eliding its large constants",
         quote(name));
  // The data follows its alignment.
  const std::vector<uint8_t> blob = decode_hex(module.resources.at(name));
  return *(attribute.elements =
               from_bytes(std::span(blob).subspan(std::min(blob.size(), sizeof(uint32_t))), type));
}

Tensor read_parameter(const Attribute& attribute, const Type& type,
                      const ParameterStore& parameters, const Lines& lines) {
  if (attribute.elements) return *attribute.elements;
  if (type.kind != Type::Kind::Tensor) fail("the type {} is not supported", printable(type.text));
  Cursor in(attribute.text, lines);
  std::string name = unescaped(in.string());
  const std::string scope = in.accept("::") ? std::exchange(name, unescaped(in.string())) : "";
  if (!in.is_at_end()) in.fail_expecting("'>'");
  return *(attribute.elements = parameters.find(scope, name, type.element, type.shape));
}

}  // namespace ingot::mlir
