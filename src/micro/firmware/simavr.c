/* Runs on the host: emulates the AVR argv[1] with the image argv[2], and joins its serial port to
 * the standard streams. QEMU's AVR can't serve, as it hangs where a return is skipped, which GCC's
 * signed multiplication does. */
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <unistd.h>

static int output;
static int has_room = 1;

static void on_byte(avr_irq_t* irq, uint32_t value, void* unused) {
  const uint8_t byte = (uint8_t)value;
  while (write(output, &byte, 1) != 1) usleep(1000);
}

static void on_room(avr_irq_t* irq, uint32_t value, void* is_on) { has_room = is_on != NULL; }

int main(int argc, char** argv) {
  /* The library logs to standard output. */
  output = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);

  static elf_firmware_t firmware;
  avr_t* avr = avr_make_mcu_by_name(argv[1]);
  if (!avr || elf_read_firmware(argv[2], &firmware) != 0) return 1;
  firmware.frequency = 16000000;
  avr_init(avr);
  avr_load_firmware(avr, &firmware);

  uint32_t no_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
  avr_irq_t* uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, on_byte, NULL);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XON, on_room, &has_room);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XOFF, on_room, NULL);

  for (;;) {
    for (int step = 0; step < 1000; ++step) {
      const int state = avr_run(avr);
      if (state == cpu_Done || state == cpu_Crashed) return 1;
    }
    /* Standard input doesn't block. */
    uint8_t byte;
    if (has_room && read(STDIN_FILENO, &byte, 1) == 1) avr_raise_irq(uart + UART_IRQ_INPUT, byte);
  }
}
