#include "micro/boards/board_format.hpp"

#include <charconv>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/boards/cores.hpp"
#include "micro/boards/json_field.hpp"

namespace ingot::micro {
namespace {

constexpr uint32_t kBoardFormatVersion = 1;
constexpr uint32_t kMostKib = 1 << 21;

constexpr std::string_view kBoards =
#include "boards.json.inc"
    ;

const nlohmann::json& listed_rows() {
  static const nlohmann::json rows = parse_written_json(kBoards);
  return rows;
}

/// The description with the fields that it takes from the row in its `based_on`.
nlohmann::json with_base(const nlohmann::json& description) {
  const std::optional<JsonField> base = JsonField(description).find("based_on");
  if (!base) return description;
  const auto names =
      transformed(listed_rows(), [](const nlohmann::json& x) -> std::string { return x["name"]; });
  nlohmann::json merged = with_base(listed_rows()[base->choice(names)]);
  merged.erase("name");
  merged.erase("aliases");
  // These hold only for the row's own core.
  if (description.contains("core")) {
    merged.erase("compiler");
    merged.erase("flags");
  }
  // Its names from other releases would outrank the new ones.
  if (description.contains("zephyr")) merged.erase("zephyr");
  merged.merge_patch(description);
  return merged;
}

uint32_t read_address(const JsonField& field, uint32_t alignment = 4) {
  const uint32_t address = field.whole_number();
  if (address % alignment != 0) field.refuse(fmt::format("a multiple of {}", alignment));
  return address;
}

Command read_words(const std::optional<JsonField>& field) {
  return field ? transformed(field->items(), std::mem_fn(&JsonField::text)) : Command();
}

Board::Memory read_memory(const JsonField& field) {
  const Board::Memory memory{read_address(field.at("start")),
                             int64_t{field.at("kib").whole_number(1, kMostKib)} << 10};
  if (memory.start + memory.bytes > int64_t{1} << 32) field.refuse("within the first 4 GiB");
  return memory;
}

void read_memories(const JsonField& fields, Board& board) {
  const JsonField flash = fields.at("flash");
  const JsonField ram = fields.at("ram");
  flash.allow_only({"start", "kib", "constants_start", "weights_kib"});
  ram.allow_only({"start", "kib"});
  board.flash = read_memory(flash);
  board.ram = read_memory(ram);
  // An AVR has a space of addresses for each.
  if (!board.is_avr() && board.ram.start < board.flash.start + board.flash.bytes &&
      board.flash.start < board.ram.start + board.ram.bytes)
    ram.refuse("apart from the flash");
  const std::optional<JsonField> constants = flash.find("constants_start");
  board.constants_start = constants ? read_address(*constants) : board.flash.start;
  const std::optional<JsonField> weights = flash.find("weights_kib");
  board.most_weight_bytes = std::min<int64_t>(
      board.flash.bytes, int64_t{weights ? weights->whole_number(1, kMostKib) : kMostKib} << 10);
  if (const std::optional<JsonField> boot = fields.find("boot")) board.boot = read_address(*boot);
}

void read_core(const JsonField& fields, Board& board) {
  const CoreType& core =
      all_cores()[fields.at("core").choice(transformed(all_cores(), std::mem_fn(&CoreType::name)))];
  board.family = core.family;
  board.target = core.target;
  board.compiler = core.compiler;
  if (const std::optional<JsonField> flags = fields.find("flags"))
    board.compiler = joined(Command{core.compiler[0]}, read_words(flags));
  if (const std::optional<JsonField> compiler = fields.find("compiler")) {
    board.compiler[0] = compiler->text();
    if (!board.compiler[0].ends_with("gcc"))
      compiler->refuse("a program whose name ends in gcc, as that of its size and objcopy follows");
  }
  if (const std::optional<JsonField> rom = fields.find("boot_rom")) {
    const bool is_rp2040 = rom->choice({"rp2040", "esp32c3"}) == 0;
    board.boot_rom = is_rp2040 ? Board::BootRom::Rp2040 : Board::BootRom::Esp32c3;
    if (board.family != (is_rp2040 ? Family::Arm : Family::RiscV))
      rom->refuse("that of a chip with this core");
  }
  for (const char* key : {"boot", "setup", "serial", "counter"}) {
    if (const std::optional<JsonField> field = fields.find(key); field && board.is_avr())
      field->refuse("left out for an AVR, which uses USART0 and Timer1");
  }
}

Board::Step read_step(const JsonField& field) {
  const std::vector<JsonField> words = field.items();
  const bool waits = !words.empty() && words[0].choice({"write", "wait"}) == 1;
  if (words.size() != (waits ? 4 : 3))
    field.refuse(R"(["write", ADDRESS, VALUE] or ["wait", ADDRESS, MASK, VALUE])");
  const Board::Step step{read_address(words[1]), words.back().whole_number(),
                         waits ? words[2].whole_number(1) : 0};
  if (waits && (step.value & ~step.mask) != 0) words.back().refuse("within the mask");
  return step;
}

Board::Serial::Direction read_direction(const JsonField& field, int bits) {
  field.allow_only({"data", "status", "mask", "wait_while", "wait_until"});
  const bool waits_until = field.find("wait_until").has_value();
  if (waits_until == field.find("wait_while").has_value())
    field.refuse("an object with either 'wait_while' or 'wait_until'");
  const std::string condition = waits_until ? "wait_until" : "wait_while";
  const Board::Serial::Direction direction{
      read_address(field.at("data"), bits / 8), read_address(field.at("status"), bits / 8),
      field.at("mask").whole_number(1, UINT32_MAX >> (32 - bits)),
      field.at(condition).whole_number(), waits_until};
  if ((direction.value & ~direction.mask) != 0) field.at(condition).refuse("within the mask");
  return direction;
}

Board::Serial read_serial(const JsonField& field) {
  using Kind = Board::Serial::Kind;
  const std::optional<JsonField> kind = field.find("kind");
  Board::Serial serial{
      .kind = kind ? static_cast<Kind>(kind->choice({"registers", "nordic_uart", "nordic_uarte"}))
                   : Kind::Registers,
      .address = read_address(field.at("address")),
      .register_bits = 32};
  if (serial.kind != Kind::Registers) {
    field.allow_only({"kind", "address"});
    return serial;
  }
  field.allow_only({"kind", "address", "register_bits", "receive", "send"});
  if (const std::optional<JsonField> bits = field.find("register_bits")) {
    serial.register_bits = static_cast<int>(bits->whole_number(8, 32));
    if (!contains(std::array{8, 16, 32}, serial.register_bits)) bits->refuse("8, 16 or 32");
  }
  serial.receive = read_direction(field.at("receive"), serial.register_bits);
  serial.send = read_direction(field.at("send"), serial.register_bits);
  return serial;
}

Board::Counter read_counter(const JsonField& field, Family family) {
  constexpr uint32_t kLastCsr = 0xfff;
  const std::optional<JsonField> csr = field.find("csr");
  if (csr && family != Family::RiscV) csr->refuse("left out, as only a RISC-V has those");
  field.allow_only({csr ? "csr" : "address", "capture", "needs_setup", "instructions_in_tick"});
  const std::optional<JsonField> capture = field.find("capture");
  const std::optional<JsonField> needs_setup = field.find("needs_setup");
  const std::optional<JsonField> in_tick = field.find("instructions_in_tick");
  return {.address = csr ? csr->whole_number(0, kLastCsr) : read_address(field.at("address")),
          .is_csr = csr.has_value(),
          .capture = capture ? std::optional(read_address(*capture)) : std::nullopt,
          .needs_setup = needs_setup && needs_setup->flag(),
          .instructions_in_tick = in_tick ? in_tick->number(1, 1'000'000) : 0};
}

/// One name, or an object such as {"3.7": "mps3/an547", "4.0": "mps3/corstone300/an547"}.
std::map<Board::Release, std::string> read_zephyr_names(const JsonField& field) {
  constexpr std::string_view kMarks = "_/@.-";
  if (field.is_text()) return {{{0, 0}, field.name(kMarks)}};
  std::map<Board::Release, std::string> names;
  for (const std::string& key : field.keys()) {
    Board::Release release;
    const char* end = key.data() + key.size();
    const char* dot = std::from_chars(key.data(), end, release.first).ptr;
    if (dot != end) std::from_chars(dot + 1, end, release.second);
    if (key != fmt::format("{}.{}", release.first, release.second))
      field.refuse(R"(a name, or names by their first release, as in {"3.7": "mps3/an547"})");
    names[release] = field.at(key).name(kMarks);
  }
  return names;
}

Command read_emulator(const JsonField& field, Family family) {
  Command words = read_words(field);
  if (words.empty()) return words;
  if (words[0] == "simavr" && (words.size() != 2 || family != Family::Avr))
    field.refuse(R"(like ["simavr", "atmega2560"], and for an AVR)");
  if (words[0] != "simavr" && !contains(words, "IMAGE"))
    field.refuse("a command with the word IMAGE, which stands for the ELF file");
  return words;
}

Board read_board(const nlohmann::json& description) {
  const std::vector<std::string_view> keys{
      "format_version", "name",   "based_on", "aliases",  "core",      "compiler", "flags",
      "flash",          "ram",    "boot",     "boot_rom", "setup",     "serial",   "baud",
      "counter",        "zephyr", "arduino",  "emulator", "programmer"};
  const nlohmann::json whole = with_base(description);
  const JsonField fields(whole);
  fields.allow_only(keys);
  // It names a folder, and stands in comments.
  Board board{.name = fields.at("name").name("_-"), .aliases = read_words(fields.find("aliases"))};
  read_core(fields, board);
  read_memories(fields, board);
  if (const auto x = fields.find("setup")) board.setup = transformed(x->items(), read_step);
  if (const auto x = fields.find("serial")) board.serial = read_serial(*x);
  if (const auto x = fields.find("counter")) board.counter = read_counter(*x, board.family);
  if (const auto x = fields.find("zephyr")) board.zephyr = read_zephyr_names(*x);
  if (const auto x = fields.find("arduino")) board.arduino = x->name("_:=,.-");
  if (const auto x = fields.find("emulator")) board.emulator = read_emulator(*x, board.family);
  board.programmer = read_words(fields.find("programmer"));
  const std::optional<JsonField> baud = fields.find("baud");
  board.baremetal_baud = baud ? static_cast<int>(baud->whole_number(1, INT32_MAX)) : 115200;
  return board;
}

}  // namespace

Board read_board_file(std::string_view text) {
  const nlohmann::json description = parse_written_json(text);
  const uint32_t version = JsonField(description).at("format_version").whole_number(1);
  if (version != kBoardFormatVersion)
    fail("its format_version is {}, and this Ingot reads {}; use a newer Ingot", version,
         kBoardFormatVersion);
  return read_board(description);
}

std::vector<Board> read_listed_boards() { return transformed(listed_rows(), read_board); }

}  // namespace ingot::micro
