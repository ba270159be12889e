#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/archive/footprint.hpp"
#include "micro/boards/toolchain.hpp"
#include "micro/device/frames.hpp"
#include "micro/project/project.hpp"

namespace ingot::micro {
namespace {

constexpr const char* kBaremetalPort =
#include "baremetal.c.inc"
    ;
constexpr const char* kStartUp =
#include "start.c.inc"
    ;
constexpr const char* kLinkerScript =
#include "baremetal.ld.inc"
    ;

constexpr std::string_view kStackSymbol = "least_stack_bytes";

std::string memory_regions(const Board& board) {
  const auto region = [](std::string_view name, const Board::Memory& x) {
    return fmt::format("  {} : ORIGIN = {:#x}, LENGTH = {}\n", name, x.start, x.bytes);
  };
  return fmt::format("MEMORY {{\n{}{}{}{}}}\n{}", region("FLASH", board.flash),
                     region("CONSTANTS", {board.constants_start, board.flash.bytes}),
                     region("RAM", board.ram),
                     board.boot ? region("BOOT", {*board.boot, 1024}) : "",
                     board.boot ? "" : "REGION_ALIAS(\"BOOT\", FLASH);\n");
}

/// An RP2040's ROM runs the first 256 bytes of the flash only if they end in the CRC-32/MPEG-2 of
/// the rest.
void seal_rp2040_header(const Board& board, const std::filesystem::path& folder) {
  constexpr size_t kSealedBytes = 252;
  run_program({board.tool("objcopy"), "-O", "binary", "-j", ".boot_header", folder / "firmware.elf",
               folder / "header.bin"});
  const std::string header(MappedFile(folder / "header.bin").text().substr(0, kSealedBytes));
  if (header.size() != kSealedBytes)
    fail("the project has no start-up code for an RP2040; create it again");
  uint32_t crc = UINT32_MAX;
  for (const uint8_t byte : header) {
    crc ^= uint32_t{byte} << 24;
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ (crc >> 31 ? 0x04c11db7 : 0);
  }
  write_file(folder / "header.bin", header + word_bytes(crc));
  run_program({board.tool("objcopy"), "--update-section",
               ".boot_header=" + (folder / "header.bin").string(), folder / "firmware.elf"});
}

/// Gives the figures in place of the linker's words, if those say that the RAM is full.
void refuse_full_ram(std::string_view complaint, const Project& project, int64_t stack_bytes) {
  constexpr std::string_view kSign = "RAM' overflowed by ";
  const size_t found = complaint.find(kSign);
  if (found == std::string_view::npos) return;
  const Board& board = project.board();
  const int64_t total =
      board.ram.bytes + std::stoll(std::string(complaint.substr(found + kSign.size())));
  if (MappedFile(project.folder() / "sections.ld").text().find(kStackSymbol) ==
      std::string_view::npos)
    fail(
        "the firmware needs {} bytes of RAM, and the {} has {}. That includes the fixed stack in "
        "the project's sections.ld, where {} bytes would do; `ingot micro create-project --force` "
        "renews the project",
        total, board.name, board.ram.bytes, stack_bytes);
  const int64_t ports = std::ranges::max(transformed(project.interface().functions, port_bytes));
  fail(
      "the firmware needs {} bytes of RAM, and the {} has {}:\n{:>10}  inputs and outputs\n{:>10}  "
      "the arena and the program's other variables\n{:>10}  stack",
      total, board.name, board.ram.bytes, ports, total - ports - stack_bytes, stack_bytes);
}

std::filesystem::path build_baremetal(const Project& project) {
  const Board& board = project.board();
  const std::filesystem::path folder = project.build_folder();
  const Command sources =
      joined(sources_in(project.source_folder()), sources_in(project.model_folder()));
  const Command objects =
      compile_sources(board, sources, project.model_folder(), folder, {"-g", "-fstack-usage"});
  int64_t stack_bytes = 0;
  Command link =
      joined(link_command(board), objects, Command{"-o", folder / "firmware.elf", "-lm"});
  if (!board.is_avr()) {
    stack_bytes =
        stack_of_firmware(sources, objects, project.model_folder(), project.interface(), board);
    write_file(folder / "memory.ld",
               fmt::format("{}{} = {};\n", memory_regions(board), kStackSymbol, stack_bytes));
    link =
        joined(link, Command{"-T", folder / "memory.ld", "-T", project.folder() / "sections.ld"});
  }
  try {
    run_program(link);
  } catch (UserError& error) {
    if (!board.is_avr()) refuse_full_ram(error.what(), project, stack_bytes);
    if (!board.serial && std::string_view(error.what()).find("ingot_port_") != std::string::npos)
      error.add_context(fmt::format(
          "the board {} has no field 'serial', so a file in the project's src/ must define "
          "ingot_port_read and ingot_port_write",
          board.name));
    throw;
  }
  if (board.boot_rom == Board::BootRom::Rp2040) seal_rp2040_header(board, folder);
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

const Platform kBaremetal{"baremetal",
                          "src",
                          [](const Board&) { return true; },
                          [] {
                            return Files{{"src/port.c", kBaremetalPort},
                                         {"src/start.c", kStartUp},
                                         {"sections.ld", kLinkerScript}};
                          },
                          build_baremetal,
                          flash_with_programmer};

}  // namespace ingot::micro
