#include "import/mlir/cursor.hpp"

#include <charconv>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::mlir {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.' ||
         c == '$';
}

}  // namespace

std::string_view Cursor::take(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(taken.size());
  return taken;
}

const char* Cursor::place() {
  while (take(rest_.find_first_not_of(" \t\r\n")), rest_.starts_with("//"))
    take(rest_.find_first_of("\r\n"));
  return rest_.data();
}

char Cursor::peek() {
  place();
  return rest_.empty() ? '\0' : rest_[0];
}

bool Cursor::sees(std::string_view token) {
  place();
  return rest_.starts_with(token) && !(is_in_name(token.back()) && rest_.size() > token.size() &&
                                       is_in_name(rest_[token.size()]));
}

bool Cursor::accept(std::string_view token) { return sees(token) && !take(token.size()).empty(); }

void Cursor::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(quote(token));
}

std::string_view Cursor::accept_word() {
  size_t size = peek() == '-' && rest_.size() > 1 && is_in_name(rest_[1]) ? 1 : 0;
  const bool is_number = size < rest_.size() && is_digit(rest_[size]);
  const auto is_exponents_sign = [&](size_t i) {
    return is_number && (rest_[i] == '-' || rest_[i] == '+') &&
           (rest_[i - 1] == 'e' || rest_[i - 1] == 'E');
  };
  while (size < rest_.size() && (is_in_name(rest_[size]) || is_exponents_sign(size))) ++size;
  return take(size);
}

std::string_view Cursor::word(std::string_view what) {
  const std::string_view found = accept_word();
  if (found.empty()) fail_expecting(what);
  return found;
}

std::string_view Cursor::local_name() {
  size_t size = 0;
  while (size < rest_.size() && (is_in_name(rest_[size]) || rest_[size] == '-') &&
         !rest_.substr(size).starts_with("->"))
    ++size;
  if (size == 0) fail_expecting("a value's name");
  return take(size);
}

std::optional<int64_t> Cursor::accept_size() {
  int64_t size = -1;
  if (!accept("?")) {
    if (!is_digit(peek())) return std::nullopt;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
    if (error != std::errc()) fail_at(place(), "the size is too large");
    take(end - rest_.data());
  }
  if (peek() != 'x') fail_expecting("'x'");
  take(1);
  return size;
}

std::string_view Cursor::string() {
  const char* start = place();
  expect("\"");
  for (size_t end = 0; (end = rest_.find('"', end)) != std::string_view::npos; ++end) {
    const size_t backslashes = end - (rest_.substr(0, end).find_last_not_of('\\') + 1);
    if (backslashes % 2 == 1) continue;
    if (rest_.substr(0, end).find('\n') != std::string_view::npos) break;
    return take(end + 1).substr(0, end);
  }
  fail_at(start, "the string is not closed");
}

int Cursor::skip_piece() {
  const char c = rest_[0];
  if (c == '"') {
    string();
  } else {
    take(rest_.starts_with("//")                              ? rest_.find_first_of("\r\n")
         : rest_.starts_with("->") || rest_.starts_with(">=") ? 2
                                                              : 1);
  }
  return c == '(' || c == '[' || c == '{' || c == '<'   ? 1
         : c == ')' || c == ']' || c == '}' || c == '>' ? -1
                                                        : 0;
}

std::string_view Cursor::skip_brackets() {
  const char* start = place();
  if (std::string_view("([{<").find(peek()) == std::string_view::npos) fail_expecting("a bracket");
  for (int64_t depth = skip_piece(); depth > 0; depth += skip_piece()) {
    if (rest_.empty()) fail_at(start, "the bracket is not closed");
  }
  return {start + 1, end() - 1};
}

void Cursor::skip_statement() {
  for (int64_t depth = 0; !rest_.empty() && (depth > 0 || (rest_[0] != '\n' && rest_[0] != '}'));)
    depth += skip_piece();
  // Its types, or a region, may follow on lines of their own.
  if (peek() == ':' || peek() == '{' || sees("->")) nested([&] { skip_statement(); });
}

void Cursor::list_until(std::string_view closer, const std::function<void()>& read_item) {
  while (!accept(closer)) {
    read_item();
    if (accept(",")) continue;
    if (!accept(closer)) fail_expecting(fmt::format("',' or {}", quote(closer)));
    return;
  }
}

void Cursor::nested(const std::function<void()>& read) {
  if (++depth_ > kDeepestNesting)
    fail_at(place(), fmt::format("it is nested more than {} deep", kDeepestNesting));
  read();
  --depth_;
}

void Cursor::fail_expecting(std::string_view what) {
  constexpr size_t kShown = 20;
  const char* at = place();
  const std::string_view found = rest_.substr(0, std::min(rest_.find_first_of(" \t\r\n"), kShown));
  fail_at(at,
          fmt::format("expected {}, but found {}", what, rest_.empty() ? "the end" : quote(found)));
}

void Cursor::fail_at(const char* place, std::string_view message) const {
  lines_.fail_at(place, message);
}

}  // namespace ingot::mlir
