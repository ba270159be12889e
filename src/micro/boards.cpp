#include "micro/boards.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {
namespace {

constexpr std::string_view kBoards =
#include "base/text.hpp"
#include "boards.json.inc"
    ;

Board read_board(const nlohmann::json& row) {
  const auto memory = [&](const char* key) {
    return Board::Memory{row[key]["start"], row[key]["kib"].get<int64_t>() << 10};
  };
  return {.name = row["name"],
          .aliases = row.value("aliases", Command()),
          .core = row["core"],
          .compiler = joined(Command{row["compiler"]}, row["flags"].get<Command>()),
          .flash = memory("flash"),
          .ram = memory("ram"),
          .most_weight_bytes = row.value("weights_kib", row["flash"]["kib"].get<int64_t>()) << 10,
          .boot = row.value("boot", ""),
          .zephyr = row.value("zephyr", ""),
          .arduino = row.value("arduino", ""),
          .emulated_as = row.value("emulated_as", ""),
          .instructions_in_tick = row.value("instructions_in_tick", 0),
          .programmer = row.value("programmer", Command()),
          .baremetal_baud = row.value("baremetal_baud", 115200),
          .defines = row["defines"],
          .setup = row["setup"]};
}

}  // namespace

const std::vector<Board>& all_boards() {
  static const std::vector<Board> boards = transformed(nlohmann::json::parse(kBoards), read_board);
  return boards;
}

const Board* board_named(std::string_view name) {
  const auto found = std::ranges::find_if(all_boards(), [&](const Board& x) {
    return !name.empty() &&
           (x.name == name || x.zephyr == name || x.arduino == name || contains(x.aliases, name));
  });
  return found == all_boards().end() ? nullptr : &*found;
}

const Board& find_board(std::string_view name) {
  if (const Board* board = board_named(name)) return *board;
  fail("unknown board {}; the boards are {}", quote(name),
       fmt::join(transformed(all_boards(), std::mem_fn(&Board::name)), ", "));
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

      {"arduino-builder", "arduino-cli, or Debian's arduino-builder and arduino-core-avr"},
      {"bossac", "Debian's bossa-cli"},
      {"nrfjprog", "Nordic's nRF Command Line Tools"}};
  if (!has_program(program))
    fail("{} is not on the PATH; install {}", quote(program),
         packages.contains(program) ? packages.at(program) : "it");
}

}  // namespace ingot::micro
