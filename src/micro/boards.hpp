// The rows of boards.json.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"

namespace ingot::micro {

struct Board {
  struct Memory {
    std::string start;
    int64_t bytes;
  };

  std::string name;
  std::vector<std::string> aliases;
  /// The target that suits it.
  std::string core;
  /// With the flags for its core.
  Command compiler;
  Memory flash;
  Memory ram;
  /// What its loads of constants can reach.
  int64_t most_weight_bytes;
  /// Where the core looks for its vectors, if not at the start of the flash.
  std::string boot;
  /// Its name in current Zephyr and for Arduino's tools. Empty if it has none.
  std::string zephyr;
  std::string arduino;
  /// Its name for QEMU or simavr. Empty for a board that isn't emulated.
  std::string emulated_as;
  /// 0 if its counter counts cycles.
  int instructions_in_tick;
  /// Writes a bare-metal image.elf, image.hex or image.bin. PORT stands for the serial port.
  Command programmer;
  int baremetal_baud;
  /// Each becomes a macro BOARD_<name> in board.h.
  std::map<std::string, std::string> defines;
  /// An address and the word to write there, to start the serial port.
  std::vector<std::string> setup;

  bool is_avr() const { return core == "avr"; }
  /// Another program of its toolchain, such as "size".
  std::string tool(const std::string& tool) const {
    return compiler[0].substr(0, compiler[0].rfind("gcc")) + tool;
  }
};

const std::vector<Board>& all_boards();
/// By any of its names. Null if there is none.
const Board* board_named(std::string_view name);
/// A UserError lists the known ones.
const Board& find_board(std::string_view name);

/// Fails with what to install, unless `program` is on the PATH.
void require_program(const std::string& program);
bool has_program(const std::string& program);

}  // namespace ingot::micro
