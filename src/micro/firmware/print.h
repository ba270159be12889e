/* Prints without printf, which can take more flash than a model. */
#pragma once

#include "port.h"

static inline void print_text(const char* text) {
  while (*text) ingot_port_write((uint8_t)*text++);
}

static inline void print_digits(uint32_t number, int at_least) {
  if (number >= 10 || at_least > 1) print_digits(number / 10, at_least - 1);
  ingot_port_write((uint8_t)('0' + number % 10));
}

static inline void print_integer(int32_t number) {
  print_text(number < 0 ? " -" : " ");
  print_digits(number < 0 ? 0 - (uint32_t)number : (uint32_t)number, 1);
}

/* With five places, which are cut off. */
static inline void print_real(float number) {
  const float size = number < 0 ? -number : number;
  print_text(number < 0 ? " -" : " ");
  if (size < 4e9f) {
    print_digits((uint32_t)size, 1);
    print_text(".");
    print_digits((uint32_t)((size - (float)(uint32_t)size) * 1e5f), 5);
  } else {
    print_text(size >= 4e9f ? "huge" : "nan");
  }
}
