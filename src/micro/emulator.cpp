#include "micro/emulator.hpp"

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {
namespace {

constexpr const char* kSimavrMain =
#include "simavr.c.inc"
    ;

std::filesystem::path staged_image(const Project& project) {
  return project.build_folder() / "flashed.elf";
}

}  // namespace

void stage_image(const Project& project) {
  if (project.board().is_avr()) {
    write_file(project.build_folder() / "simavr.c", kSimavrMain);
    with_context(
        [] {
          return "the AVR's emulator needs a C compiler, and Debian's libsimavr-dev and libelf-dev";
        },
        [&] {
          run_program(joined(program_from("CC", "cc"),
                             Command{"-w", "simavr.c", "-lsimavr", "-o", "simavr"}),
                      project.build_folder());
        });
  }
  write_file(staged_image(project), MappedFile(project.image()).text());
}

Command emulator_command(const Project& project) {
  const Board& board = project.board();
  if (std::error_code ignored; !exists(staged_image(project), ignored))
    fail(
        "nothing has been flashed to the {}; run `ingot micro build` and `ingot micro flash` first",
        board.name);
  if (board.is_avr())
    return {project.build_folder() / "simavr", board.emulated_as, staged_image(project)};
  require_program("qemu-system-arm");
  // With -icount, the board's clock counts instructions.
  return {"qemu-system-arm",
          "-machine",
          board.emulated_as,
          "-kernel",
          staged_image(project),
          "-display",
          "none",
          "-monitor",
          "none",
          "-nic",
          "none",
          "-serial",
          "stdio",
          "-icount",
          "shift=0,align=off,sleep=off"};
}

}  // namespace ingot::micro
