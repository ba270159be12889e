/* The serial port is the board's console. */
#if __has_include(<zephyr/kernel.h>)
#include <zephyr/device.h>
#include <zephyr/drivers/uart.h>
#else
#include <device.h>
#include <drivers/uart.h>
#endif

#include "port.h"

#define CONSOLE DEVICE_DT_GET(DT_CHOSEN(zephyr_console))

uint8_t ingot_port_read(void) {
  unsigned char byte;
  while (uart_poll_in(CONSOLE, &byte) != 0) {
  }
  return byte;
}

void ingot_port_write(uint8_t byte) { uart_poll_out(CONSOLE, byte); }

int main(void) {
  ingot_main();
  return 0;
}
