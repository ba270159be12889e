#pragma once

namespace ingot::cli {

/// Makes a crash end with ExitStatus::Bug, and a refused write an ordinary error. Signals that
/// ask the process to stop, such as Ctrl-C's, keep their meaning.
void turn_signals_into_exit_statuses();

}  // namespace ingot::cli
