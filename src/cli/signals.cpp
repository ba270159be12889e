#include "cli/signals.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <string_view>
#include <tuple>

#include "cli/commands.hpp"

namespace ingot::cli {
namespace {

void report_crash(int number) {
  const std::string_view parts[] = {
      "\ningot: internal error: crashed with SIG", sigabbrev_np(number),
      ". This is a bug in Ingot; please report it with the model and the command.\n"};
  for (const std::string_view part : parts) {
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  }
  _exit(static_cast<int>(ExitStatus::Bug));
}

}  // namespace

void turn_signals_into_exit_statuses() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  // The handler needs a stack of its own when the crash is a stack overflow.
  static std::array<char, 1 << 16> handler_stack;
  const stack_t stack = {.ss_sp = handler_stack.data(), .ss_size = handler_stack.size()};
  sigaltstack(&stack, nullptr);

  struct sigaction action{};
  action.sa_handler = report_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP}) {
    sigaction(number, &action, nullptr);
  }
}

}  // namespace ingot::cli
