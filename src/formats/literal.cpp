#include "formats/literal.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/file.hpp"
#include "base/limits.hpp"
#include "base/narrow_float.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "formats/npy.hpp"

namespace ingot {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kPunctuation = " \t\r\n,[]";

/// The number, if it is all of `word` and T holds it.
template <typename T>
std::optional<T> parse_number(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

Scalar parse_float(std::string_view word, DType type) {
  // Through double, a float would be rounded twice.
  if (const auto value = parse_number<float>(word); value && type == DType::F32) {
    return {type, *value};
  }
  const auto value = parse_number<double>(word);
  if (!value) fail("{} is not a number that {} holds", quote(word), type);
  const Scalar result(type, *value);
  const double held = result.to_double();
  // A type with no NaN has no way to show an overflow.
  const bool saturates = is_narrow_float(type) && !narrow_float(type).nan;
  const double largest = Scalar::highest(type).to_double();
  if (std::isfinite(*value) &&
      (std::isinf(held) || (std::abs(*value) > largest && (saturates || std::isnan(held))))) {
    fail("{} is too large for {}", quote(word), type);
  }
  if (std::isnan(held) != std::isnan(*value) || std::isinf(held) != std::isinf(*value)) {
    fail("{} is not a number that {} holds", quote(word), type);
  }
  return result;
}

Scalar parse_integer(std::string_view word, DType type) {
  if (type == DType::Bool && (word == "true" || word == "false")) return {type, word == "true"};
  const Scalar lowest = Scalar::lowest(type);
  const Scalar highest = Scalar::highest(type);
  if (const auto value = parse_number<uint64_t>(word)) {
    if (*value <= highest.bits()) return {type, *value};
  } else if (const auto negative = parse_number<int64_t>(word)) {
    if (*negative >= lowest.to_int()) return {type, *negative};
  }
  fail("{} is not a whole number from {} to {}, as {} needs", quote(word), lowest, highest, type);
}

struct Type {
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
};

Type parse_type(std::string_view text) {
  Type type;
  while (text.find_first_of(kDigits) == 0) {
    const size_t end = text.find('x');
    const auto size = parse_number<int64_t>(text.substr(0, end));
    if (!size || end == std::string_view::npos) break;
    type.shape.push_back(*size);
    if (type.shape.size() > kMaxRank) fail("it has more than {} dimensions", kMaxRank);
    text.remove_prefix(end + 1);
  }
  // MLIR writes "si8" where it means a signed type and not a signless one.
  const bool says_signed = text.starts_with("si");
  const auto dtype = parse_dtype(text.substr(says_signed ? 1 : 0));
  if (!dtype || (says_signed && !is_signed_integer(*dtype))) {
    fail("{} is not a size or an element type; write a type like 2x3xf32, with one of {}",
         quote(text), fmt::join(all_dtypes(), ", "));
  }
  type.dtype = *dtype;
  return type;
}

/// The words of the elements, and the shape that their brackets give them.
struct ElementList {
  std::vector<std::string_view> words;
  /// The first size counts what stands outside any bracket.
  std::vector<int64_t> shape;
};

ElementList split_elements(std::string_view text) {
  constexpr int64_t kUnknown = -1;
  ElementList list{.shape = {kUnknown}};
  std::vector<int64_t> counts = {0};  // of the items so far in each open list
  size_t shallowest_word = SIZE_MAX;
  bool after_item = false;
  const auto close_list = [&] {
    int64_t& size = list.shape[counts.size() - 1];
    if (size != kUnknown && size != counts.back()) {
      fail("one list in brackets has {} items, and another has {}", size, counts.back());
    }
    size = counts.back();
    counts.pop_back();
  };
  for (size_t at = 0; (at = text.find_first_not_of(kSpaces, at)) != std::string_view::npos;) {
    const char first = text[at];
    const size_t end = std::clamp(text.find_first_of(kPunctuation, at), at + 1, text.size());
    if (first == '[') {
      ++counts.back();
      counts.push_back(0);
      if (counts.size() > list.shape.size()) list.shape.push_back(kUnknown);
    } else if (first == ']') {
      if (counts.size() == 1) fail("a ']' closes nothing");
      close_list();
    } else if (first == ',') {
      if (!after_item) fail("an element is missing before a comma");
    } else {
      ++counts.back();
      list.words.push_back(text.substr(at, end - at));
      shallowest_word = std::min(shallowest_word, counts.size());
    }
    after_item = first != '[' && first != ',';
    at = end;
  }
  if (counts.size() > 1) fail("a '[' is not closed");
  close_list();
  if (shallowest_word < list.shape.size()) {
    fail("its elements are not all inside the same count of brackets");
  }
  return list;
}

/// Commas may part elements, so "1,5" and "1,000" are refused wherever they might also be one
/// number: beside elements that spaces part, and alone, where that number would be repeated.
void refuse_decimal_commas(const ElementList& list, DType type) {
  std::optional<std::string_view> suspect;
  bool has_spaces = false;
  for (size_t i = 1; i < list.words.size(); ++i) {
    const std::string_view left = list.words[i - 1];
    const std::string_view right = list.words[i];
    const std::string_view pair(left.begin(), right.end());
    const std::string_view gap = pair.substr(left.size(), pair.size() - left.size() - right.size());
    has_spaces |= gap != "," && gap.find_first_of("[]") == std::string_view::npos;
    const bool joins_digits = gap == "," && kDigits.find(left.back()) != std::string_view::npos &&
                              right.find_first_of(kDigits) == 0;
    if (!suspect && joins_digits && std::ranges::count(pair, '.') < 2) suspect = pair;
  }
  const bool alone = list.words.size() == 2 && list.shape.size() == 1 &&
                     (is_float(type) || list.words[1].size() == 3);
  if (suspect && (has_spaces || alone)) {
    fail("{} could be one number or two; write decimals with a point, and part elements by spaces",
         quote(*suspect));
  }
}

void check_layout(const ElementList& list, const Tensor& tensor) {
  const std::span<const int64_t> written = list.shape;
  if (written.size() == 1 && written[0] == 1) return;
  if (list.words.size() != tensor.size()) {
    fail("{} has {} elements, and the value gives {}", format_type(tensor), tensor.size(),
         list.words.size());
  }
  // The outermost brackets may be left out.
  const auto inner = written[0] == 1 ? written.subspan(1) : written;
  if (inner.size() > 1 && tensor.size() > 0 && !std::ranges::equal(written, tensor.shape()) &&
      !std::ranges::equal(inner, tensor.shape())) {
    fail("its brackets have the shape {}, and its type is {}", fmt::join(inner, "x"),
         format_type(tensor));
  }
}

/// As in "(1,2) (3,4)", which becomes "1 2 3 4". Its brackets only part the elements.
std::string parts_of_complex(std::string_view text) {
  std::string parts(text);
  std::ranges::replace_if(
      parts, [](char c) { return std::string_view("()[],").find(c) != std::string_view::npos; },
      ' ');
  return parts;
}

Tensor parse_elements(const Type& type, std::string_view text) {
  const std::string parts = is_complex(type.dtype) ? parts_of_complex(text) : "";
  const ElementList list = split_elements(is_complex(type.dtype) ? parts : text);
  const DType real = part_type(type.dtype);
  refuse_decimal_commas(list, real);
  std::vector<Scalar> values;
  for (const std::string_view word : list.words)
    values.push_back((is_float(real) ? parse_float : parse_integer)(word, real));
  Tensor tensor(type.dtype, type.shape);
  const Tensor reals = as_parts(tensor);
  if (!is_complex(type.dtype)) check_layout(list, tensor);
  if (is_complex(type.dtype) && values.size() != 2 && values.size() != reals.size())
    fail("{} has {} parts, written as (1,2) (3,4), and the value gives {}", format_type(tensor),
         reals.size(), values.size());
  for (int64_t i = 0; i < reals.size(); ++i) set_element(reals, i, values[i % values.size()]);
  return tensor;
}

Tensor read_elements(const Type& type, const std::filesystem::path& path) {
  const MappedFile file(path);
  if (path.extension() == ".csv" || path.extension() == ".tsv" || path.extension() == ".txt")
    fail("after @ comes raw bytes or a .npy file; for numbers as text, write \"TYPE=$(cat FILE)\"");
  if (!looks_like_npy(file.bytes())) return decode_raw(type.dtype, type.shape, file.bytes());
  Tensor tensor = decode_npy(file.bytes(), [&] { return type.dtype; });
  if (tensor.dtype() != type.dtype || tensor.shape() != type.shape) {
    fail("the .npy file holds {}", format_type(tensor));
  }
  return tensor;
}

std::string abbreviate(std::string_view text) {
  constexpr size_t kLongest = 60;
  return quote(text.size() > kLongest ? std::string(text.substr(0, kLongest)) + "..." : text);
}

}  // namespace

Tensor parse_literal(std::string_view text) {
  if (text.starts_with('@')) return read_npy(text.substr(1));
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    fail("{} is not a value; write one like \"2x2xf32=1 2 3 4\" or @file.npy", abbreviate(text));
  }
  return with_context([&] { return "the value " + abbreviate(text); },
                      [&] {
                        const Type type = parse_type(text.substr(0, equals));
                        const std::string_view elements = text.substr(equals + 1);
                        return elements.starts_with('@') ? read_elements(type, elements.substr(1))
                                                         : parse_elements(type, elements);
                      });
}

std::string format_type(const Tensor& tensor) {
  std::string text;
  for (const int64_t size : tensor.shape()) text += fmt::format("{}x", size);
  return text + std::string(short_name(tensor.dtype()));
}

std::string format_literal(const Tensor& tensor, int64_t max_elements) {
  const std::vector<int64_t>& shape = tensor.shape();
  // The count of lists that start at this position, and so also of those that end before it.
  const auto boundaries = [&](int64_t position) {
    size_t count = 0;
    for (; count + 1 < shape.size(); ++count) {
      const int64_t size = shape[shape.size() - 1 - count];
      if (position % size != 0) break;
      position /= size;
    }
    return count;
  };
  const Tensor parts = as_parts(tensor);
  std::string text = format_type(tensor) + "=";
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const size_t opened = boundaries(i);
    text += opened == 0 && i > 0 ? " " : std::string(opened, '[');
    if (i == max_elements) return text + "...";
    text += is_complex(tensor.dtype())
                ? fmt::format("({},{})", get_element(parts, 2 * i), get_element(parts, 2 * i + 1))
                : get_element(tensor, i).str();
    text.append(boundaries(i + 1), ']');
  }
  return text;
}

}  // namespace ingot
