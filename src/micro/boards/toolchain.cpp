#include "micro/boards/toolchain.hpp"

#include <fmt/format.h>

#include "base/vectors.hpp"

namespace ingot::micro {
namespace {

/// The compiler, with its core and its C library.
Command gcc_for(const Board& board) {
  require_program(board.compiler[0]);
  const auto names_library = [](const std::string& x) {
    return x.starts_with("--specs") || x.starts_with("-specs");
  };
  if (board.is_avr() || std::ranges::any_of(board.compiler, names_library)) return board.compiler;
  return joined(board.compiler, Command{board.family == Family::RiscV ? "--specs=picolibc.specs"
                                                                      : "--specs=nano.specs"});
}

}  // namespace

Command sources_in(const std::filesystem::path& folder) {
  Command sources;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(absolute(folder), missing)) {
    if (entry.path().extension() == ".c" || entry.path().extension() == ".cpp")
      sources.push_back(entry.path());
  }
  std::ranges::sort(sources);
  return sources;
}

Command compile_sources(const Board& board, const Command& sources,
                        const std::filesystem::path& include_folder,
                        const std::filesystem::path& folder, const Command& flags) {
  const Command c_flags{"-std=gnu11"};
  // Firmware links no C++ library, which each of these features would need.
  const Command cpp_flags{"-std=gnu++17", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics",
                          "-fno-use-cxa-atexit"};
  Command objects;
  for (const std::string& source : sources) {
    objects.push_back(folder / fmt::format("{}.o", objects.size()));
    run_program(
        joined(gcc_for(board), source.ends_with(".c") ? c_flags : cpp_flags, flags,
               Command{board.is_avr() ? "-Os" : "-O2", "-ffunction-sections", "-fdata-sections",
                       "-I", include_folder, "-c", source, "-o", objects.back()}));
  }
  return objects;
}

Command link_command(const Board& board) {
  return joined(gcc_for(board), Command{"-Wl,--gc-sections"},
                board.is_avr() ? Command() : Command{"-nostartfiles"});
}

}  // namespace ingot::micro
