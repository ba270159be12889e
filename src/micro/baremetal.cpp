#include "base/check.hpp"
#include "base/file.hpp"
#include "base/vectors.hpp"
#include "micro/footprint.hpp"
#include "micro/project.hpp"

namespace ingot::micro {
namespace {

constexpr const char* kBaremetalPort =
#include "baremetal.c.inc"
    ;
constexpr const char* kLinkerScript =
#include "baremetal.ld.inc"
#include "base/text.hpp"
    ;

std::string memory_regions(const Board& board) {
  const auto region = [](std::string_view name, const Board::Memory& x) {
    return fmt::format("  {} : ORIGIN = {}, LENGTH = {}\n", name, x.start, x.bytes);
  };
  return fmt::format("MEMORY {{\n{}{}{}}}\n{}", region("FLASH", board.flash),
                     region("RAM", board.ram),
                     board.boot.empty() ? "" : region("BOOT", {board.boot, 1024}),
                     board.boot.empty() ? "REGION_ALIAS(\"BOOT\", FLASH);\n" : "");
}

std::filesystem::path build_baremetal(const Project& project) {
  const Board& board = project.board();
  const std::filesystem::path folder = project.build_folder();
  Command command = joined(compile_command(board), Command{"-g", "-o", folder / "firmware.elf"},
                           sources_in(project.source_folder()), sources_in(project.model_folder()),
                           Command{"-lm"});
  if (!board.is_avr()) {
    write_file(folder / "memory.ld", memory_regions(board));
    command = joined(command,
                     Command{"-T", folder / "memory.ld", "-T", project.folder() / "sections.ld"});
  }
  run_program(command);
  return folder / "firmware.elf";
}

}  // namespace

void flash_with_programmer(const Project& project) {
  const Board& board = project.board();
  if (board.programmer.empty())
    fail("Ingot has no programmer for a real {}; copy {} to it with the board's own tools",
         board.name, quote(project.image().string()));
  require_program(board.programmer[0]);
  for (const auto& [format, name] :
       {std::pair("ihex", "image.hex"), std::pair("binary", "image.bin")})
    run_program(
        {board.tool("objcopy"), "-O", format, project.image(), project.build_folder() / name});
  run_program(
      transformed(board.programmer,
                  [&](const std::string& word) { return word == "PORT" ? project.port() : word; }),
      project.build_folder());
}

const Platform kBaremetal{
    "baremetal",
    "src",
    [](const Board&) { return true; },
    [] { return Files{{"src/port.c", kBaremetalPort}, {"sections.ld", kLinkerScript}}; },
    build_baremetal,
    flash_with_programmer};

}  // namespace ingot::micro
