// The model, and the program that runs it, are in the folder src.
#include "src/port.h"

uint8_t ingot_port_read(void) {
  while (!Serial.available()) yield();
  return Serial.read();
}

void ingot_port_write(uint8_t byte) { Serial.write(byte); }

void setup() {
  Serial.begin(115200);
  while (!Serial) {
  }
  ingot_main();
}

void loop() {}
