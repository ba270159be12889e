/* Takes the server's place, for `ingot bench --profile` and `ingot verify`. The model stops after
 * each step, and waits while the host reads what it wrote. */
#define ingot_main unused_main
#include "server.h"
#undef ingot_main

static struct {
  int32_t step;
  /* After the last step, the call's fault. */
  int32_t tensor;
  int32_t row;
  uint32_t ticks;
  const uint8_t* place;
} stop;

static int previous = -1;
static uint32_t resumed_at;

static void send_stop(void) {
  start_reply(kDone);
  send_word((uint32_t)stop.step);
  send_word((uint32_t)stop.tensor);
  send_word((uint32_t)stop.row);
  send_word(stop.ticks);
}

static void end_reply(void) {
  send_word(~reply_checksum);
  ingot_port_write(kEnd);
}

/* Answers until the host asks for the next stop. */
static void serve(void) {
  for (;; end_reply()) {
    const size_t size = receive();
    if (size == 0) {
      start_reply(kDamaged);
      continue;
    }
    const int is_repeat = request[0] == previous;
    previous = request[0];
    if (request[1] == 'N') {
      if (!is_repeat) return;
      send_stop();
    } else if (request[1] == 'P') {
      const uint8_t* bytes = stop.place + (int32_t)word_at(request + 2);
      start_reply(kDone);
      for (uint32_t left = word_at(request + 6); left > 0; --left) send(*bytes++);
    } else if (request[1] == 'V') {
      start_reply(kDone);
      send_word(MODEL_VARIANT);
    } else {
      answer(size, is_repeat);
    }
  }
}

void ingot_trace(int32_t step, int32_t tensor, int32_t row, const void* place) {
  stop.ticks = read_counter() - resumed_at;
  stop.step = step;
  stop.tensor = tensor;
  stop.row = row;
  stop.place = place;
  send_stop();
  end_reply();
  serve();
  resumed_at = read_counter();
}

void ingot_main(void) {
  start_counter();
  serve();
  for (resumed_at = read_counter();;) ingot_trace(-1, model_call(request[2], ports.bytes), 0, 0);
}
