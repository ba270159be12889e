// Lets the program around Ingot stop long work, as Python does on Ctrl-C.
#pragma once

namespace ingot {

/// `check` throws to stop the work of the thread that it is called on.
void set_interrupt_check(void (*check)());

/// Long work calls it often, wherever an exception may pass. It costs a few nanoseconds.
void check_for_interrupt();

}  // namespace ingot
