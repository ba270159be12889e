#include "micro/device/emulator.hpp"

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
  if (project.board().emulator[0] == "simavr") {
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
  if (board.emulator[0] == "simavr")
    return {project.build_folder() / "simavr", board.emulator[1], staged_image(project)};
  require_program(board.emulator[0]);
  Command command = board.emulator;
  std::ranges::replace(command, std::string("IMAGE"), staged_image(project).string());
  if (!std::filesystem::path(command[0]).filename().string().starts_with("qemu-system-"))
    return command;
  // With -icount, the board's clock counts instructions.
  return joined(command, Command{"-display", "none", "-monitor", "none", "-nic", "none", "-serial",
                                 "stdio", "-icount", "shift=0,align=off,sleep=off"});
}

}  // namespace ingot::micro
