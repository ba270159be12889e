#include "cli/standard_input.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/check.hpp"
#include "base/file.hpp"

namespace ingot::cli {

void with_standard_input_as_file(std::string& file, const std::function<void()>& action) {
  if (file != "-") return action();
  ScratchFile copy;
  std::string piece(1 << 16, 0);
  while (!std::feof(stdin)) {
    const size_t size = std::fread(piece.data(), 1, piece.size(), stdin);
    if (std::ferror(stdin))
      fail("can't read standard input: {}", std::generic_category().message(errno));
    copy.write({piece.data(), size});
  }
  file = copy.path().string();
  try {
    action();
  } catch (const UserError& error) {
    // The copy's path would mean nothing to the user.
    std::string message = error.what();
    for (size_t at = 0; (at = message.find(file, at)) != std::string::npos;)
      message.replace(at, file.size(), "<stdin>");
    throw UserError(message, error.cause);
  }
}

}  // namespace ingot::cli
