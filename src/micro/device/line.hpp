// The serial line to a board: a port, or an emulator's socket.
#pragma once

#include <sys/types.h>

#include <chrono>

#include "base/process.hpp"

namespace ingot::micro {

using Clock = std::chrono::steady_clock;

class Line {
 public:
  Line(const std::string& port, int baud);
  /// The emulator ends with this, or with this process.
  explicit Line(const Command& emulator);
  ~Line();
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  /// What the board hasn't taken by the deadline is dropped.
  void write(std::string_view bytes, Clock::time_point deadline);
  /// Empty once the deadline has passed.
  std::string read(Clock::time_point deadline);

 private:
  bool wait_for(int event, Clock::time_point deadline) const;
  [[noreturn]] void fail_closed() const;

  int descriptor_ = -1;
  pid_t emulator_ = 0;
  /// A file that takes what the emulator says of itself.
  int log_ = -1;
};

}  // namespace ingot::micro
