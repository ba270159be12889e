#include "micro/footprint.hpp"

#include <fstream>
#include <sstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/toolchain.hpp"

namespace ingot::micro {
namespace {

constexpr size_t kLargestSteps = 8;
constexpr std::string_view kUnboundedMemory =
    "SECTIONS { . = 0x80000000; .text : { *(.text .text.*) } /DISCARD/ : { *(.eh_frame) } }";

using Rows = std::vector<std::pair<int64_t, std::string>>;

/// GCC writes a line for each function: its place and name, its frame's bytes, and their kind. An
/// operator's functions may call each other in any way, so they all count.
int64_t deepest_stack(const std::filesystem::path& folder, const Command& sources,
                      const Interface& interface) {
  int64_t run = 0;
  int64_t kernel = 0;
  int64_t operators = 0;
  for (int i = 0; const std::filesystem::path source : sources) {
    const bool is_operator = source.filename().string().starts_with(interface.prefix() + "_ops");
    std::ifstream lines(folder / fmt::format("{}.su", i++));
    for (std::string line; std::getline(lines, line);) {
      const int64_t frame = std::stoll(line.substr(line.find('\t')));
      int64_t& deepest = line.find(":kernel_") == std::string::npos ? run : kernel;
      is_operator ? operators += frame : deepest = std::max(deepest, frame);
    }
  }
  return run + std::max(kernel, operators);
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
  Command link = joined(
      link_command(board),
      compile_sources(board, sources_in(folder), folder, work / "", {"-fstack-usage"}),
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
  return {text + data, data + zeros, deepest_stack(work / "", sources_in(folder), interface)};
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
