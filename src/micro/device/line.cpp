#include "micro/device/line.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {

Line::Line(const std::string& port, int baud) {
  const std::map<int, speed_t> speeds{{9600, B9600},     {19200, B19200},   {38400, B38400},
                                      {57600, B57600},   {115200, B115200}, {230400, B230400},
                                      {460800, B460800}, {921600, B921600}, {1000000, B1000000}};
  if (!speeds.contains(baud))
    fail("baud is {}, and must be one of {}", baud,
         fmt::join(transformed(speeds, [](const auto& x) { return x.first; }), ", "));
  descriptor_ = open(port.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor_ < 0)
    fail("can't open the port {}: {}", quote(port), std::generic_category().message(errno));
  termios settings{};
  if (tcgetattr(descriptor_, &settings) != 0) {
    close(descriptor_);
    fail("{} is not a serial port", quote(port));
  }
  cfmakeraw(&settings);
  cfsetspeed(&settings, speeds.at(baud));
  settings.c_iflag &= ~IXOFF;
  settings.c_cflag = (settings.c_cflag | CLOCAL | CREAD) & ~(CRTSCTS | CSTOPB);
  tcsetattr(descriptor_, TCSANOW, &settings);
}

Line::Line(const Command& emulator) {
  auto arguments =
      transformed(emulator, [](const std::string& x) { return const_cast<char*>(x.c_str()); });
  arguments.push_back(nullptr);
  int ends[2];
  const pid_t parent = getpid();
  log_ = memfd_create("emulator", MFD_CLOEXEC);
  const bool is_ready =
      log_ >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0;
  emulator_ = is_ready ? fork() : -1;
  if (emulator_ < 0)
    fail("can't start {}: {}", quote(emulator[0]), std::generic_category().message(errno));
  if (emulator_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    dup2(log_, STDERR_FILENO);
    if (getppid() == parent) execvp(arguments[0], arguments.data());
    _exit(EXIT_FAILURE);
  }
  close(ends[1]);
  descriptor_ = ends[0];
}

Line::~Line() {
  close(descriptor_);
  if (emulator_ == 0) return;
  kill(emulator_, SIGKILL);
  waitpid(emulator_, nullptr, 0);
  close(log_);
}

bool Line::wait_for(int event, Clock::time_point deadline) const {
  for (pollfd watched{descriptor_, static_cast<int16_t>(event)}; Clock::now() < deadline;) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX))) > 0)
      return true;
  }
  return false;
}

void Line::fail_closed() const {
  if (emulator_ == 0) fail("the serial port has closed; is the board still plugged in?");
  std::string log(1024, '\0');
  log.resize(std::max<ssize_t>(pread(log_, log.data(), log.size(), 0), 0));
  fail("the emulator has stopped: {}", printable(log.substr(0, log.find('\n'))));
}

void Line::write(std::string_view bytes, Clock::time_point deadline) {
  while (!bytes.empty() && wait_for(POLLOUT, deadline)) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) fail_closed();
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string Line::read(Clock::time_point deadline) {
  for (char block[1024]; wait_for(POLLIN, deadline);) {
    const ssize_t count = ::read(descriptor_, block, sizeof block);
    if (count > 0) return {block, static_cast<size_t>(count)};
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) fail_closed();
  }
  return "";
}

}  // namespace ingot::micro
