// Reading MLIR's tokens, past blanks and comments.
#pragma once

#include <functional>

#include "import/mlir/syntax.hpp"

namespace ingot::mlir {

inline constexpr int kDeepestNesting = 64;

class Cursor {
 public:
  Cursor(std::string_view text, const Lines& lines) : rest_(text), lines_(lines) {}

  const Lines& lines() const { return lines_; }
  /// Of the next token.
  const char* place();
  /// Where the last token ended, unless there was a look at the next.
  const char* end() const { return rest_.data(); }
  bool is_at_end() { return peek() == 0 && rest_.empty(); }
  char peek();

  /// A token that ends as a name does must not go on as one.
  bool sees(std::string_view token);
  bool accept(std::string_view token);
  void expect(std::string_view token);

  /// A name or a number. It is empty if none comes next.
  std::string_view accept_word();
  std::string_view word(std::string_view what);
  /// What follows a "%". Unlike a word, it may hold "-".
  std::string_view local_name();
  /// A size before an "x", or -1 for a "?".
  std::optional<int64_t> accept_size();
  /// Without its quotes, and with its escapes as they are.
  std::string_view string();
  /// From an opening bracket to the one that matches it. Returns what is between them.
  std::string_view skip_brackets();
  /// To the end of the line on which all brackets are closed.
  void skip_statement();

  /// Reads items with commas between them, and then `closer`.
  void list_until(std::string_view closer, const std::function<void()>& read_item);
  /// Runs `read` one level deeper.
  void nested(const std::function<void()>& read);

  [[noreturn]] void fail_expecting(std::string_view what);
  [[noreturn]] void fail_at(const char* place, std::string_view message) const;

 private:
  std::string_view take(size_t count);
  /// Moves past one character, or past a string, a comment or an arrow. Returns how it changes the
  /// depth of brackets.
  int skip_piece();

  std::string_view rest_;
  const Lines& lines_;
  int depth_ = 0;
};

}  // namespace ingot::mlir
