#include "custom/operator_sources.hpp"

#include <sstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "emit/llvm/hasher.hpp"

namespace ingot {
namespace {

namespace fs = std::filesystem;

/// A record is this, the digest, and then sources and flags, each ended by a NUL.
constexpr std::string_view kRecordVersion = "1";

/// As in `<cmath>` or `"util.h"`, or empty.
std::string_view included_name(std::string_view line) {
  for (const std::string_view word : {"#", "include"}) {
    line = trimmed(line);
    if (!line.starts_with(word)) return {};
    line.remove_prefix(word.size());
  }
  line = trimmed(line);
  if (!line.starts_with('<') && !line.starts_with('"')) return {};
  return line.substr(0, line.find(line[0] == '<' ? '>' : '"', 1) + 1);
}

std::string_view without_marks(std::string_view name) { return name.substr(1, name.size() - 2); }

bool is_ingots_header(const fs::path& name) {
  return contains(std::array<fs::path, 3>{"ingot/op.hpp", "ingot/op_abi.h", "ingot/abi.h"}, name);
}

OperatorSources::File read_source(const fs::path& path) {
  return {path, std::string(without_byte_order_mark(MappedFile(path).text()))};
}

}  // namespace

std::vector<std::string_view> lines_with_ends(std::string_view text) {
  std::vector<std::string_view> lines;
  for (; !text.empty(); text.remove_prefix(lines.back().size()))
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size()) + 1));
  return lines;
}

OperatorSources::OperatorSources(const OperatorBuild& build)
    : files(transformed(build.sources, read_source)),
      source_count(files.size()),
      include_paths(build.include_paths) {
  for (size_t i = 0; i < build.cflags.size(); ++i) {
    for (const std::string kind : {"-D", "-U", "-I", "-isystem", "-iquote"}) {
      if (!build.cflags[i].starts_with(kind)) continue;
      const bool is_apart = build.cflags[i] == kind && i + 1 < build.cflags.size();
      const std::string value = is_apart ? build.cflags[++i] : build.cflags[i].substr(kind.size());
      kind == "-D" || kind == "-U" ? definitions.push_back(kind + value)
                                   : include_paths.push_back(fs::current_path() / value);
      break;
    }
  }
  for (size_t i = 0; i < files.size(); ++i) {
    const File file = files[i];
    for (const std::string_view line : lines_with_ends(file.text)) {
      const fs::path header = header_of(file, line);
      const auto headers = std::span(files).subspan(source_count);
      if (!header.empty() && std::ranges::find(headers, header, &File::path) == headers.end())
        files.push_back(read_source(header));
    }
  }
}

fs::path OperatorSources::header_of(const File& file, std::string_view line) const {
  const std::string_view name = included_name(line);
  if (name.empty() || is_ingots_header(without_marks(name))) return {};
  const std::vector<fs::path> beside(name[0] == '"', file.path.parent_path());
  for (const fs::path& folder : joined(beside, include_paths)) {
    if (std::error_code missing; fs::is_regular_file(folder / without_marks(name), missing))
      return fs::canonical(folder / without_marks(name), missing);
  }
  return {};
}

std::optional<OperatorSources::Inclusion> OperatorSources::included_by(
    const File& file, std::string_view line) const {
  const std::string_view name = included_name(line);
  if (name.empty()) return std::nullopt;
  const auto found = std::ranges::find(files.begin() + std::ptrdiff_t(source_count), files.end(),
                                       header_of(file, line), &File::path);
  return Inclusion{std::string(without_marks(name)),
                   found == files.end() ? std::nullopt : std::optional(found - files.begin())};
}

std::string OperatorSources::digest() const {
  emit::Hasher hasher;
  for (const File& file : files) hasher.add(file.text);
  return fmt::format("{:02x}", fmt::join(hasher.digest(), ""));
}

std::string OperatorSources::record() const {
  std::string text = fmt::format("{}{}{}{}", kRecordVersion, '\0', digest(), '\0');
  for (const File& source : part(files, 0, source_count)) text += source.path.string() + '\0';
  for (const fs::path& folder : include_paths) text += "-I" + folder.string() + '\0';
  for (const std::string& definition : definitions) text += definition + '\0';
  return text;
}

OperatorSources OperatorSources::from_record(std::string_view record) {
  std::istringstream words{std::string(record)};
  std::string version;
  std::string digest;
  std::getline(std::getline(words, version, '\0'), digest, '\0');
  if (version != kRecordVersion) fail("a newer Ingot built its library; build that again");
  OperatorBuild build;
  for (std::string word; std::getline(words, word, '\0');) {
    if (word.starts_with('-')) {
      build.cflags.push_back(word);
    } else if (std::error_code missing; !fs::exists(build.sources.emplace_back(word), missing)) {
      fail(
          "firmware needs its source, and its library holds only machine code; {} is gone, so "
          "build the library again where the source is now",
          quote(word));
    }
  }
  OperatorSources sources(build);
  if (build.sources.empty() || sources.digest() != digest)
    fail(
        "its sources or their headers have changed since its library was built, so the board "
        "would run another operator; build the library again");
  return sources;
}

}  // namespace ingot
