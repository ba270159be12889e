#include "cli/console.hpp"

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/check.hpp"

namespace ingot::cli {
namespace {

int output_error = 0;

}  // namespace

void write_to(std::FILE* stream, std::string_view text) {
  // Flushing keeps the two streams in order when they go to one file.
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
  if (!written && stream == stdout) output_error = errno;
}

void print_json(const nlohmann::ordered_json& value) {
  constexpr bool kEscapeToAscii = true;
  print_to(stdout, "{}\n",
           value.dump(2, ' ', kEscapeToAscii, nlohmann::ordered_json::error_handler_t::replace));
}

void print_table(std::FILE* stream, const Table& rows, std::string_view alignments,
                 std::string_view indent) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += i == 0 ? indent : "  ";
      line += alignments[i] == '<' ? fmt::format("{:<{}}", row[i], widths[i])
                                   : fmt::format("{:>{}}", row[i], widths[i]);
    }
    print_to(stream, "{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void finish_output() {
  write_to(stdout, "");
  if (output_error != 0 && output_error != EPIPE) {
    fail("can't write to standard output: {}", std::generic_category().message(output_error));
  }
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace ingot::cli
