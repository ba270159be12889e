#include "formats/input_shapes.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot {
namespace {

bool is_name_byte(unsigned char byte) { return std::isalnum(byte) || byte == '_' || byte >= 0x80; }

DimSpec parse_dim(std::string_view text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error == std::errc() && end == text.data() + text.size() && size >= 0) return size;
  if (end == text.data() && !text.empty() && std::ranges::all_of(text, is_name_byte)) {
    return std::string(text);
  }
  fail("{} is not a size; write a whole number, or a name such as batch for a size that varies",
       quote(text));
}

std::vector<DimSpec> parse_dims(std::string_view text) {
  std::vector<DimSpec> dims;
  if (trimmed(text).empty()) return dims;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    dims.push_back(parse_dim(trimmed(text.substr(start, end - start))));
    start = end + 1;
  }
  return dims;
}

}  // namespace

InputShapes parse_input_shapes(std::string_view text) {
  InputShapes shapes;
  while (!(text = trimmed(text, " \t\r\n,")).empty()) {
    // Names have colons of their own ("input:0"), so a name ends at the one before a bracket.
    size_t colon = text.find(':');
    while (colon != std::string_view::npos && !trimmed(text.substr(colon + 1)).starts_with('[')) {
      colon = text.find(':', colon + 1);
    }
    const size_t open = text.find('[', colon);
    const size_t close = text.find(']', open);
    if (close == std::string_view::npos) {
      fail("{} is not an input's shape; write one like \"x:[batch,3,224,224]\"", quote(text));
    }
    const std::string name(trimmed(text.substr(0, colon)));
    if (shapes.contains(name)) fail("the shape of {} is given twice", quote(name));
    shapes[name] =
        with_context([&] { return "the shape of " + quote(name); },
                     [&] { return parse_dims(text.substr(open + 1, close - open - 1)); });
    text.remove_prefix(close + 1);
  }
  return shapes;
}

}  // namespace ingot
