#include "micro/boards/boards.hpp"

#include <unistd.h>

#include <sstream>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/boards/board_format.hpp"

namespace ingot::micro {

const std::vector<Board>& all_boards() {
  static const std::vector<Board> boards = read_listed_boards();
  return boards;
}

const Board* board_named(std::string_view name) {
  const auto found = std::ranges::find_if(all_boards(), [&](const Board& x) {
    const auto in_zephyr = transformed(x.zephyr, [](const auto& each) { return each.second; });
    return !name.empty() &&
           contains(joined(Command{x.name, x.arduino}, x.aliases, in_zephyr), name);
  });
  return found == all_boards().end() ? nullptr : &*found;
}

const Board& find_board(std::string_view name) {
  if (const Board* board = board_named(name)) return *board;
  fail("unknown board {}; the boards are {}, and board_file=FILE.json describes another",
       quote(name), fmt::join(transformed(all_boards(), std::mem_fn(&Board::name)), ", "));
}

bool has_program(const std::string& program) {
  if (program.find('/') != std::string::npos) return access(program.c_str(), X_OK) == 0;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((std::filesystem::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

void require_program(const std::string& program) {
  static const std::map<std::string, std::string> packages{
      {"arm-none-eabi-gcc", "Debian's gcc-arm-none-eabi and libnewlib-arm-none-eabi"},
      {"avr-gcc", "Debian's gcc-avr and avr-libc"},
      {"qemu-system-arm", "Debian's qemu-system-arm"},
      {"riscv64-unknown-elf-gcc",
       "Debian's gcc-riscv64-unknown-elf and picolibc-riscv64-unknown-elf"},
      {"qemu-system-riscv32", "Debian's qemu-system-misc"},
      {"esptool", "Espressif's esptool, from PyPI"},
      {"picotool", "Raspberry Pi's picotool"},
      {"arduino-builder", "arduino-cli, or Debian's arduino-builder and arduino-core-avr"},
      {"bossac", "Debian's bossa-cli"},
      {"nrfjprog", "Nordic's nRF Command Line Tools"}};
  if (!has_program(program))
    fail("{} is not on the PATH; install {}", quote(program),
         packages.contains(program) ? packages.at(program) : "it");
}

}  // namespace ingot::micro
