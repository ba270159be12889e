#include "session/byte_count.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot {
namespace {

std::optional<double> bytes_in_unit(std::string unit) {
  for (char& c : unit) c = c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
  if (unit.ends_with('B')) unit.pop_back();
  if (unit.empty()) return 1;
  const size_t prefix = std::string_view("KMGT").find(unit[0]);
  const bool is_binary = unit.substr(1) == "I";
  if (prefix == std::string_view::npos || (unit.size() > 1 && !is_binary)) return std::nullopt;
  return std::pow(is_binary ? 1024 : 1000, prefix + 1);
}

}  // namespace

uint64_t parse_byte_count(std::string_view text) {
  const std::string_view size = trimmed(text);
  const std::string digits(size.substr(0, size.find_first_not_of("0123456789.")));
  const auto unit = bytes_in_unit(std::string(trimmed(size.substr(digits.size()))));
  double number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  // Bytes have no fractions, so the point in "1.000" may be meant to group digits.
  if (error != std::errc() || *stop != '\0' || !unit ||
      (*unit == 1 && digits.find('.') != std::string::npos)) {
    fail("{} is not a size; give one such as 500M, 1.5GB, 2GiB or 0", quote(text));
  }
  return static_cast<uint64_t>(std::min(number * *unit, 0x1p63));
}

}  // namespace ingot
