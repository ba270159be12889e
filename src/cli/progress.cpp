#include "cli/progress.hpp"

#include <unistd.h>

#include <condition_variable>

#include "cli/console.hpp"

namespace ingot::cli {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

Progress::Progress(std::string_view activity) : activity_(activity) {
  if (isatty(STDERR_FILENO)) {
    display_ = std::jthread([this](const std::stop_token& stop) { show_until_stopped(stop); });
  }
}

void Progress::start_stage(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  stages_.push_back({std::string(name), Clock::now()});
}

void Progress::print_timing(bool longest_first) {
  const Clock::time_point end = Clock::now();
  display_ = {};  // This stops and joins it.
  Table rows = {{"stage", "seconds", "share"}};
  const auto add_row = [&](const std::string& name, Seconds time) {
    rows.push_back({name, fmt::format("{:.3f}", time.count()),
                    fmt::format("{:.0f}%", 100 * time / (end - start_))});
  };
  std::vector<std::pair<std::string, Seconds>> times;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Clock::time_point next = i + 1 < stages_.size() ? stages_[i + 1].start : end;
    times.emplace_back(stages_[i].name, next - stages_[i].start);
  }
  if (longest_first)
    std::ranges::stable_sort(times, std::greater(), [](const auto& x) { return x.second; });
  for (const auto& [name, time] : times) add_row(name, time);
  add_row("total", end - start_);
  print_table(stderr, rows, "<>>");
}

void Progress::show_until_stopped(const std::stop_token& stop) {
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex_);
  size_t width = 0;
  for (auto next = start_ + 1s;; next = Clock::now() + 100ms) {
    if (sleeper.wait_until(lock, stop, next, [&] { return stop.stop_requested(); })) break;
    const std::string line =
        fmt::format("{}, {:.1f} s: {}", activity_, Seconds(Clock::now() - start_).count(),
                    stages_.empty() ? "" : stages_.back().name);
    // Spaces rub out a longer line on any terminal, with no escape codes.
    width = std::max(width, line.size());
    print_to(stderr, "\r{:<{}}", line, width);
  }
  if (width > 0) print_to(stderr, "\r{:<{}}\r", "", width);
}

}  // namespace ingot::cli
