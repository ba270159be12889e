#include "micro/archive/footprint.hpp"

#include <fstream>
#include <sstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/boards/toolchain.hpp"

namespace ingot::micro {
namespace {

constexpr size_t kLargestSteps = 8;
constexpr std::string_view kUnboundedMemory =
    "SECTIONS { . = 0x80000000; .text : { *(.text .text.*) } /DISCARD/ : { *(.eh_frame) } }";

using Rows = std::vector<std::pair<int64_t, std::string>>;

/// The frames of an object's functions. GCC writes a line for each: its place and name, its frame's
/// bytes, and their kind.
Rows frames_of(std::filesystem::path object) {
  Rows frames;
  std::ifstream lines(object.replace_extension(".su"));
  for (std::string line; std::getline(lines, line);) {
    const size_t name_end = line.rfind('\t', line.rfind('\t') - 1);
    if (name_end == std::string::npos) continue;
    frames.emplace_back(std::strtoll(&line[name_end], nullptr, 10), line.substr(0, name_end));
  }
  return frames;
}

/// An operator's functions may call each other in any way, so they all count.
int64_t deepest_stack(const Command& sources, const Command& objects, const Interface& interface) {
  int64_t run = 0;
  int64_t kernel = 0;
  int64_t operators = 0;
  for (int i = 0; const std::filesystem::path source : sources) {
    const bool is_operator = source.filename().string().starts_with(interface.prefix() + "_ops");
    for (const auto& [frame, name] : frames_of(objects[i++])) {
      int64_t& deepest = name.find(":kernel_") == std::string::npos ? run : kernel;
      is_operator ? operators += frame : deepest = std::max(deepest, frame);
    }
  }
  return run + std::max(kernel, operators);
}

/// Room for the C library's routines, whose frames GCC doesn't tell, and for a crash's report.
/// Reducing a large angle takes far more than any other routine.
int64_t stack_of_library(const Command& objects, const Board& board) {
  std::istringstream words(run_program(joined(Command{board.tool("nm"), "-u"}, objects)));
  for (std::string word; words >> word;) {
    if (contains(std::array{"sin", "cos", "tan", "sincos", "sinf", "cosf", "tanf", "sincosf"},
                 word))
      return 1280;
  }
  return 384;
}

/// The steps with the most `bytes`, largest first.
Rows largest_steps(const Library& library, std::string_view what,
                   const std::function<int64_t(int step)>& bytes) {
  Rows rows;
  for (int i = 0; i < library.steps.size(); ++i) {
    const auto& nodes = library.steps[i].nodes;
    if (!nodes.empty() && bytes(i) > 0)
      rows.emplace_back(bytes(i), fmt::format("  {} {} ({})", what, quote(nodes[0].first),
                                              printable(nodes[0].second)));
  }
  std::ranges::stable_sort(rows, std::greater(), &Rows::value_type::first);
  return part(rows, 0, kLargestSteps);
}

void check_total(std::string_view memory, std::string_view flag, std::optional<uint64_t> limit,
                 const Rows& parts, const Rows& details) {
  int64_t total = 0;
  for (const auto& [bytes, what] : parts) total += bytes;
  if (!limit || total <= *limit) return;
  std::string table;
  for (const auto& [bytes, what] : joined(parts, details))
    table += fmt::format("\n{:>10}  {}", bytes, what);
  fail("the model needs {} bytes of {}, and {} allows {}:{}", total, memory, flag, *limit, table);
}

}  // namespace

Footprint measure_footprint(const std::filesystem::path& folder, const Interface& interface,
                            const Board& board) {
  const TemporaryFolder work;
  const Command sources = sources_in(folder);
  const Command objects = compile_sources(board, sources, folder, work / "", {"-fstack-usage"});
  Command link = joined(
      link_command(board), objects,
      Command{"-nostartfiles", "-o", work / "model.elf", "-Wl,--entry=" + interface.symbol(0)});
  for (const std::string& symbol : interface.symbols()) link.push_back("-Wl,--undefined=" + symbol);
  // The C library's own script would add a stack, and limits of its own.
  if (board.family == Family::RiscV) {
    write_file(work / "model.ld", kUnboundedMemory);
    link = joined(link, Command{"-T", work / "model.ld"});
  }
  run_program(joined(link, Command{"-lm"}));
  std::istringstream sizes(run_program({board.tool("size"), work / "model.elf"}));
  int64_t text = 0;
  int64_t data = 0;
  int64_t zeros = 0;
  sizes.ignore(INT32_MAX, '\n') >> text >> data >> zeros;
  return {text + data, data + zeros, deepest_stack(sources, objects, interface)};
}

int64_t stack_of_firmware(const Command& sources, const Command& objects,
                          const std::filesystem::path& model_folder, const Interface& interface,
                          const Board& board) {
  Command model_sources;
  Command model_objects;
  int64_t callers = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (std::filesystem::path(sources[i]).parent_path() == model_folder) {
      model_sources.push_back(sources[i]);
      model_objects.push_back(objects[i]);
    } else if (const Rows frames = frames_of(objects[i]); !frames.empty()) {
      callers += std::ranges::max(frames).first;
    }
  }
  return callers + deepest_stack(model_sources, model_objects, interface) +
         stack_of_library(objects, board);
}

Files code_of(const Files& archive) {
  Files code;
  for (const auto& [path, content] : archive) {
    for (const std::string_view folder : {kSourceFolder, kIncludeFolder}) {
      if (path.starts_with(folder)) code[path.substr(folder.size())] = content;
    }
  }
  return code;
}

void check_limits(const Library& library, const Board& board, std::optional<uint64_t> most_flash,
                  std::optional<uint64_t> most_ram) {
  const TemporaryFolder folder;
  write_files(folder / "", code_of(library.files));
  const Footprint footprint = measure_footprint(folder / "", library.interface, board);
  const auto& [text, memory, weight_bytes, weight_bytes_of_steps] = library.best;
  check_total(
      "flash", "--max-flash", most_flash,
      {{footprint.flash_bytes - weight_bytes, "code and library routines"},
       {weight_bytes, "weights"}},
      largest_steps(library, "of", [&](int i) { return library.best.weight_bytes_of_steps[i]; }));
  const int64_t fixed = memory.state_bytes + memory.scratch_bytes;
  check_total("RAM", "--max-ram", most_ram,
              {{std::ranges::max(transformed(library.interface.functions, port_bytes)),
                "inputs and outputs"},
               {footprint.stack_bytes, "stack"},
               {memory.state_bytes, "state"},
               {memory.scratch_bytes, "kernels' scratch memory"},
               {footprint.static_bytes - fixed, "tensors between layers"}},
              largest_steps(library, "at",
                            [&](int i) { return library.steps[i].live_bytes.constant_term(); }));
}

}  // namespace ingot::micro
