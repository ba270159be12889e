#include "base/c_text.hpp"

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot {

std::string c_name(std::string text) {
  for (char& c : text)
    c = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ? c : '_';
  return text;
}

void check_c_name(const std::string& name) {
  if (c_name(name) != name)
    fail("the name {} may hold only ASCII letters, digits and underscores", quote(name));
}

std::string c_comment(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    const bool is_inert = byte >= ' ' && byte <= '~' && byte != '*' && byte != '\\' && byte != '?';
    result += is_inert ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
  }
  return result;
}

}  // namespace ingot
