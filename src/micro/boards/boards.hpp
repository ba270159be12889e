// A board, as a row of boards.json or a user's own file describes it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"

namespace ingot::micro {

enum class Family : uint8_t { Arm, RiscV, Avr };

struct Board {
  struct Memory {
    uint32_t start;
    int64_t bytes;
  };

  /// A register gets the value. With a mask, the core instead waits until those bits have it.
  struct Step {
    uint32_t address;
    uint32_t value;
    uint32_t mask = 0;
  };

  struct Serial {
    enum class Kind : uint8_t { Registers, NordicUart, NordicUarte };
    /// The offsets of two registers, and the bits of the status that the core watches.
    struct Direction {
      uint32_t data;
      uint32_t status;
      uint32_t mask;
      uint32_t value;
      /// The core waits until the status has the value, and not while it has.
      bool waits_until;
    };

    Kind kind;
    uint32_t address;
    int register_bits;
    /// It waits while the status has the value.
    Direction receive;
    /// It waits until the status has the value.
    Direction send;
  };

  struct Counter {
    /// In memory, or else the number of a RISC-V's control register.
    uint32_t address;
    bool is_csr;
    /// A register that takes a 1 before each reading.
    std::optional<uint32_t> capture;
    /// Only `setup` makes it count cycles, so other platforms than bare metal do without it.
    bool needs_setup;
    /// Under the emulator. 0 if it counts cycles there too.
    double instructions_in_tick;
  };

  /// A ROM that starts only an image with its own header.
  enum class BootRom : uint8_t { None, Rp2040, Esp32c3 };

  /// A major and a minor number.
  using Release = std::pair<int, int>;

  std::string name;
  std::vector<std::string> aliases;
  Family family;
  /// The target that suits it.
  std::string target;
  /// With the flags for its core.
  Command compiler;
  Memory flash;
  Memory ram;
  /// What its loads of constants can reach.
  int64_t most_weight_bytes;
  /// Where loads see the start of the flash.
  uint32_t constants_start;
  /// Where the core looks for its vectors, if not at the start of the flash.
  std::optional<uint32_t> boot;
  BootRom boot_rom = BootRom::None;
  /// Its names in Zephyr, each from a release on.
  std::map<Release, std::string> zephyr;
  /// Its name for Arduino's tools, if it has one.
  std::string arduino;
  /// Empty for a board that isn't emulated. IMAGE stands for the ELF file.
  Command emulator;
  /// Writes a bare-metal image.elf, image.hex or image.bin. PORT stands for the serial port.
  Command programmer;
  int baremetal_baud;
  /// Starts its clocks, pins and serial port on bare metal.
  std::vector<Step> setup;
  /// Without one, the project's own sources drive the port.
  std::optional<Serial> serial;
  /// Without one, an AVR's first timer or a Cortex-M's debug unit counts.
  std::optional<Counter> counter;

  bool is_avr() const { return family == Family::Avr; }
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
