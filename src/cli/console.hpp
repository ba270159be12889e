// Writing to the standard streams.
#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot::cli {

/// Unlike fmt::print it doesn't throw when the stream fails, so a command still ends its work.
void write_to(std::FILE* stream, std::string_view text);

template <typename... Args>
void print_to(std::FILE* stream, fmt::format_string<Args...> format, Args&&... args) {
  write_to(stream, fmt::format(format, std::forward<Args>(args)...));
}

void print_json(const nlohmann::ordered_json& value);
/// One line, to the error stream.
inline void print_note(const std::string& text) { print_to(stderr, "ingot: note: {}\n", text); }

using Table = std::vector<std::vector<std::string>>;

/// `alignments` has '<' or '>' for each column.
void print_table(std::FILE* stream, const Table& rows, std::string_view alignments,
                 std::string_view indent = "  ");

/// Throws a UserError if standard output was lost, unless its reader had stopped reading.
void finish_output();

/// "1 thread", "2 threads".
std::string count_of(size_t count, std::string_view noun);

}  // namespace ingot::cli
