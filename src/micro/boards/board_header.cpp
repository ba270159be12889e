#include "micro/boards/board_header.hpp"

#include <fmt/format.h>

namespace ingot::micro {
namespace {

std::string board_macro(std::string_view name, uint32_t value) {
  return fmt::format("#define BOARD_{} {:#x}\n", name, value);
}

std::string serial_macros(const Board::Serial& serial) {
  const std::string text =
      board_macro("UART", serial.address) +
      fmt::format("#define BOARD_UART_REGISTER uint{}_t\n", serial.register_bits);
  if (serial.kind == Board::Serial::Kind::NordicUarte)
    return text + board_macro("UART_MOVES_MEMORY", 1);
  if (serial.kind == Board::Serial::Kind::NordicUart)
    return text + board_macro("UART_HAS_EVENTS", 1);
  return text + board_macro("UART_RECEIVED", serial.receive.data) +
         board_macro("UART_STATUS", serial.receive.status) +
         board_macro("UART_HAS_BYTE", serial.receive.mask) +
         board_macro("UART_NO_BYTE", serial.receive.value) +
         board_macro("UART_TO_SEND", serial.send.data) +
         board_macro("UART_SEND_STATUS", serial.send.status) +
         board_macro("UART_SEND_MASK", serial.send.mask) +
         board_macro("UART_CAN_SEND", serial.send.value) +
         board_macro("UART_RECEIVE_WAITS_UNTIL", serial.receive.waits_until) +
         board_macro("UART_SEND_WAITS_UNTIL", serial.send.waits_until);
}

}  // namespace

std::string board_header(const std::optional<Board>& board, bool is_bare_metal) {
  std::string text = fmt::format("/* `ingot micro build` writes this anew. The board is {}. */\n",
                                 board ? board->name : "not named yet");
  if (!board) return text;
  if (const auto& counter = board->counter; counter && (is_bare_metal || !counter->needs_setup)) {
    text += board_macro(counter->is_csr ? "COUNTER_CSR" : "COUNTER", counter->address);
    if (counter->capture) text += board_macro("COUNTER_CAPTURE", *counter->capture);
  }
  if (!is_bare_metal) return text;
  if (!board->is_avr()) text += "#define BOARD_STACK_END bss_end\n";
  if (!board->emulator.empty()) text += board_macro("IS_EMULATED", 1);
  if (board->boot_rom == Board::BootRom::Rp2040) text += board_macro("HAS_RP2040_ROM", 1);
  if (board->boot_rom == Board::BootRom::Esp32c3) text += board_macro("HAS_ESP32C3_ROM", 1);
  if (board->serial) text += serial_macros(*board->serial);
  std::string steps;
  for (const auto& [address, value, mask] : board->setup)
    steps += fmt::format("{{{:#x}, {:#x}{}}}, ", address, value,
                         mask != 0 ? fmt::format(", {:#x}", mask) : "");
  return steps.empty() ? text : text + fmt::format("#define BOARD_SETUP {{{}}}\n", steps);
}

}  // namespace ingot::micro
