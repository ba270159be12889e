#include "formats/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/file.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kDataAlignment = 64;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// NumPy's kind and size, such as "f4". It saves the types of ml_dtypes as opaque bytes, which
/// leaves no doubt for bfloat16 alone, but it also reads their names.
std::string type_code(DType type) {
  if (is_saved_as_bytes(type)) return std::string(long_name(type));
  const char kind = type == DType::BF16       ? 'V'
                    : is_complex(type)        ? 'c'
                    : is_float(type)          ? 'f'
                    : is_signed_integer(type) ? 'i'
                    : is_integer(type)        ? 'u'
                                              : 'b';
  return fmt::format("{}{}", kind, size_of(type));
}

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
    expect("{");
    each_item_until("}", [&] {
      const std::string_view key = string();
      if (std::erase(missing, key) == 0) malformed();
      expect(":");
      if (key == "descr") descr();
      if (key == "fortran_order") header_.fortran_order = boolean();
      if (key == "shape") shape();
    });
    skip_spaces();
    if (!missing.empty() || !rest_.empty()) malformed();
    return header_;
  }

 private:
  [[noreturn]] static void malformed() { fail("its .npy header is damaged; save the array again"); }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) malformed();
  }

  template <typename ReadItem>
  void each_item_until(std::string_view closer, const ReadItem& read_item) {
    while (!take(closer)) {
      read_item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const char mark = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) malformed();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  void descr() {
    if (take("[")) fail("it holds records; save each field as an array of numbers");
    const std::string_view whole = string();
    std::string_view code = whole;
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code == "V1") return;
    // NumPy saves this one type of ml_dtypes as a float, though it can't load that again.
    if (code == "f1") code = long_name(DType::F8E5M2);
    const auto types = joined(std::vector{DType::C64, DType::C128}, all_dtypes());
    const auto found = std::ranges::find(types, code, type_code);
    if (found == types.end()) {
      if (code == "O")
        fail(
            "its elements have the NumPy type {}, as rows of different lengths do; pad them to one "
            "shape, and save numbers or booleans",
            quote(whole));
      fail("its elements have the NumPy type {}; save numbers or booleans", quote(whole));
    }
    header_.dtype = *found;
  }

  void shape() {
    expect("(");
    each_item_until(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) malformed();
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 wrote long integers so.
      header_.shape.push_back(size);
      if (header_.shape.size() > kMaxRank) fail("it has more than {} dimensions", kMaxRank);
    });
  }

  std::string_view rest_;
  NpyHeader header_;
};

std::span<const std::byte> take_front(std::span<const std::byte>& bytes, size_t count) {
  if (bytes.size() < count) fail("it ends inside its .npy header; the file is truncated");
  const auto front = bytes.first(count);
  bytes = bytes.subspan(count);
  return front;
}

void swap_bytes(const Tensor& tensor) {
  const auto bytes = tensor.bytes();
  const size_t width = size_of(tensor.dtype());
  for (size_t at = 0; at < bytes.size(); at += width) {
    std::ranges::reverse(bytes.subspan(at, width));
  }
}

/// `stored` has its first index varying fastest.
Tensor to_row_major(const Tensor& stored) {
  const std::vector<int64_t>& shape = stored.shape();
  const size_t width = size_of(stored.dtype());
  Tensor result(stored.dtype(), shape);
  for (int64_t from = 0; from < stored.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&result.bytes()[to * width], &stored.bytes()[from * width], width);
  }
  return result;
}

}  // namespace

NpyHeader take_npy_header(std::span<const std::byte>& bytes) {
  if (bytes.empty()) fail("it is empty");
  if (!looks_like_npy(bytes)) fail("it is not a .npy file; numpy.save writes one");
  take_front(bytes, kMagic.size());
  const auto version = take_front(bytes, 2);
  const int major = std::to_integer<int>(version[0]);
  const int minor = std::to_integer<int>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail("it has .npy version {}.{}, and Ingot reads 1.0, 2.0 and 3.0", major, minor);
  }
  uint32_t length = 0;
  const auto length_bytes = take_front(bytes, major == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(as_text(take_front(bytes, length))).parse();
}

bool is_saved_as_bytes(DType type) {
  return is_float(type) ? size_of(type) == 1 : is_integer(type) && bit_width(type) < 8;
}

bool looks_like_npy(std::span<const std::byte> bytes) { return as_text(bytes).starts_with(kMagic); }

Tensor decode_raw(DType dtype, const std::vector<int64_t>& shape,
                  std::span<const std::byte> bytes) {
  const size_t needed = Tensor(dtype, shape, nullptr, nullptr).byte_size();
  if (bytes.size() != needed) {
    fail("it has {} bytes of data, and {}[{}] takes {}", bytes.size(), dtype, fmt::join(shape, ","),
         needed);
  }
  Tensor tensor(dtype, shape);
  std::ranges::copy(bytes, tensor.bytes().begin());
  if (dtype == DType::Bool) {
    for (uint8_t& element : tensor.elements<uint8_t>()) element = element != 0;
  }
  return tensor;
}

Tensor decode_npy(std::span<const std::byte> bytes, const std::function<DType()>& type_of_bytes) {
  const NpyHeader header = take_npy_header(bytes);
  return decode_elements(header, bytes, type_of_bytes);
}

Tensor decode_elements(const NpyHeader& header, std::span<const std::byte> bytes,
                       const std::function<DType()>& type_of_bytes) {
  const DType dtype = header.dtype ? *header.dtype : type_of_bytes ? type_of_bytes() : DType::U8;
  if (!header.dtype && !is_saved_as_bytes(dtype)) {
    fail(
        "it holds opaque bytes, as NumPy saves 8-bit floats and smaller types; name the type, "
        "as in 2x3xf8E4M3FN=@file.npy");
  }
  const Tensor tensor = decode_raw(dtype, header.shape, bytes);
  if (header.big_endian) swap_bytes(as_parts(tensor));
  return header.fortran_order ? to_row_major(tensor) : tensor;
}

std::string encode_npy(const Tensor& tensor) {
  const DType type = tensor.dtype();
  const std::string_view order = is_saved_as_bytes(type) ? "" : size_of(type) == 1 ? "|" : "<";
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   order, type_code(type), fmt::join(tensor.shape(), ", "),
                                   tensor.shape().size() == 1 ? "," : "");
  const size_t preamble = kMagic.size() + 4;
  header.append(kDataAlignment - 1 - (preamble + header.size()) % kDataAlignment, ' ');
  header += '\n';
  invariant(header.size() <= UINT16_MAX, "a shape fits a version 1 header");

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file += header;
  file += as_text(tensor.bytes());
  return file;
}

Tensor read_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  return with_context([&] { return printable(path.string()); },
                      [&] { return decode_npy(file.bytes()); });
}

}  // namespace ingot
