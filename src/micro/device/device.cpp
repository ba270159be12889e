#include "micro/device/device.hpp"

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/device/emulator.hpp"
#include "micro/project/sources.hpp"
#include "runtime/random_sequence.hpp"

namespace ingot::micro {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kProtocolVersion = 1;
enum Status : uint8_t { kDone, kDamaged };

constexpr auto kLeastPatience = 5s;
constexpr auto kRepeatAfter = 500ms;
/// An Arduino restarts when its port is opened, and spends two seconds of these in its bootloader.
constexpr int kCallSeconds = 10;
constexpr size_t kKeptBytes = 4096;
constexpr size_t kShownBytes = 24;

bool runs_model(char command) { return command == 'C' || command == 'N'; }

std::unique_ptr<Line> connect(const Project& project) {
  return project.is_emulated() ? std::make_unique<Line>(emulator_command(project))
                               : std::make_unique<Line>(project.port(), project.baud());
}

Clock::duration patience_for_call(const Project& project) {
  return std::chrono::seconds(
      std::stoi(project.option("timeout_seconds", std::to_string(kCallSeconds))));
}

/// Fails if the board's text holds a line that firmware/start.c prints when it crashes.
void check_for_crash(std::string_view text, const Board& board) {
  constexpr size_t kDigits = 8;
  for (const std::string_view mark : {"HardFault at 0x", "trap at 0x"}) {
    const size_t start = text.find(mark);
    if (start == text.npos || text.size() < start + mark.size() + kDigits) continue;
    fail("the firmware crashed with a {}; {} finds that address in the project's firmware.elf",
         printable(text.substr(start, mark.size() + kDigits)), board.tool("addr2line"));
  }
}

/// `unread` is what has come since the last sound reply. A board that has since fallen silent, or
/// that prints text as it boots, may be only slow.
[[noreturn]] void fail_unanswered(const Project& project, char command, std::string_view unread,
                                  bool is_still_sending, Clock::duration patience) {
  const char* advice = runs_model(command)     ? "if the model takes longer"
                       : project.is_emulated() ? "if the emulator is only slow"
                                               : "check the port and its baud, and that the "
                                                 "project is flashed; if the board is only slow";
  const std::string_view stray = without_unfinished_frame(unread);
  const bool is_text = std::ranges::all_of(
      stray, [](unsigned char c) { return std::isprint(c) || std::isspace(c); });
  const std::string shown = quote(stray.substr(0, kShownBytes));
  fail("the board {} {} s; {}, give --project-option timeout_seconds=N",
       stray.empty() ? "stayed silent for"
       : is_still_sending && !is_text
           ? fmt::format("sends noise, such as {}, and no reply came in", shown)
           : fmt::format("sent {}, but no reply in", shown),
       patience / 1s, advice);
}

}  // namespace

void fail_senseless() {
  fail("the board's reply makes no sense; build and flash the project again");
}

void check_inputs(const FunctionInfo& function, const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& wanted = function.inputs[i];
    if (inputs[i].dtype() != wanted.dtype || inputs[i].shape() != wanted.shape)
      fail("input {} must be {}[{}], but is {}[{}]", quote(wanted.name), wanted.dtype,
           fmt::join(wanted.shape, ","), inputs[i].dtype(), fmt::join(inputs[i].shape(), ","));
  }
}

Device::Device(const Project& project, std::optional<uint64_t> seed)
    : project_(project), line_(connect(project)), repeat_after_(kRepeatAfter) {
  const std::string hello = ask('H', "", 4 * sizeof(uint32_t));
  if (word_at(hello, 0) != kProtocolVersion)
    fail("the firmware speaks version {} of the protocol, and this Ingot {}", word_at(hello, 0),
         kProtocolVersion);
  if (word_at(hello, 4) != project.model_id())
    fail("the board runs another model than the project's; build and flash the project again");
  chunk_bytes_ = std::clamp<uint32_t>(word_at(hello, 8), 1, 1024);
  arena_bytes_ = word_at(hello, 12);
  if (!project.interface().draws) return;
  if (!seed) seed = system_entropy();
  ask('S', word_bytes(*seed) + word_bytes(*seed >> 32), 0);
}

std::string Device::ask(char command, const std::string& data, size_t reply_bytes) {
  const Clock::duration patience =
      command == 'H' || runs_model(command)
          ? patience_for_call(project_)
          : std::max<Clock::duration>(patience_for_call(project_), kLeastPatience);
  const std::string request = frame(std::string{++sequence_, command} + data);
  // When the board can have started on this request, when that was last sent, and when it spoke.
  Clock::time_point start = Clock::now();
  Clock::time_point sent = start;
  Clock::time_point heard = start;
  int copies = 0;
  std::string unread;
  for (bool is_due = true; Clock::now() < start + patience;) {
    if (std::exchange(is_due, false)) {
      line_->write(request, start + patience);
      sent = Clock::now();
      ++copies;
    }
    // A running model takes no bytes, so a call is repeated only for a damaged frame.
    if (received_.empty())
      received_ = line_->read(
          runs_model(command) ? start + patience
                              : std::min(start + patience, std::max(start, sent) + repeat_after_));
    is_due = received_.empty();
    if (!is_due) heard = Clock::now();
    while (!received_.empty()) {
      const char byte = received_.front();
      received_.erase(0, 1);
      if (unread.size() < kKeptBytes) unread += byte;
      const std::optional<std::string> reply = reader_.take(byte);
      if (!reply) continue;
      if (reply->size() < 2 || (*reply)[1] == kDamaged) {
        is_due = true;
        continue;
      }
      if ((*reply)[0] == sequence_) {
        if ((*reply)[1] != kDone || reply->size() != 2 + reply_bytes) fail_senseless();
        unanswered_copies_ = copies - 1;
        return reply->substr(2);
      }
      unread.clear();
      if (unanswered_copies_ == 0) continue;
      // The board was only slow, and is working through the copies of the request before. That
      // time is not this request's, and more copies would put it ever further behind.
      --unanswered_copies_;
      repeat_after_ = std::max(repeat_after_, 4 * (Clock::now() - start));
      start = Clock::now();
    }
    check_for_crash(unread, project_.board());
  }
  fail_unanswered(project_, command, unread, heard > start + patience / 2, patience);
}

std::string Device::read(char command, int64_t offset, size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    const size_t chunk = std::min(chunk_bytes_, count - bytes.size());
    bytes += ask(command, word_bytes(offset + bytes.size()) + word_bytes(chunk), chunk);
  }
  return bytes;
}

void Device::write_inputs(int function, const std::vector<Tensor>& inputs) {
  const Interface::Function& info = project_.interface().functions[function];
  check_inputs(info, inputs);
  const std::vector<int64_t> offsets = port_offsets(info);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string_view bytes(static_cast<const char*>(inputs[i].data()), inputs[i].byte_size());
    for (size_t done = 0; done < bytes.size(); done += chunk_bytes_)
      ask('W', word_bytes(offsets[i] + done).append(bytes.substr(done, chunk_bytes_)), 0);
  }
}

std::vector<Tensor> Device::read_outputs(int function, uint32_t fault) {
  const Interface::Function& info = project_.interface().functions[function];
  if (fault != 0)
    fail("{}", fault <= info.messages.size() ? printable(info.messages[fault - 1])
                                             : fmt::format("the model met the fault {}", fault));
  const std::vector<int64_t> offsets = port_offsets(info);
  std::vector<Tensor> outputs;
  for (const TensorInfo& output : info.outputs) {
    const int64_t offset = offsets[info.inputs.size() + outputs.size()];
    const Tensor& tensor = outputs.emplace_back(output.dtype, output.shape);
    read('R', offset, tensor.byte_size())
        .copy(static_cast<char*>(tensor.data()), tensor.byte_size());
  }
  return outputs;
}

Device::Call Device::call(int function, const std::vector<Tensor>& inputs) {
  write_inputs(function, inputs);
  const Clock::time_point start = Clock::now();
  const std::string reply = ask('C', {static_cast<char>(function)}, 3 * sizeof(uint32_t));
  const Clock::duration time = Clock::now() - start;
  return {read_outputs(function, word_at(reply, 0)), word_at(reply, 4), word_at(reply, 8), time};
}

void watch(const Project& project, const std::function<void(std::string_view line)>& show) {
  constexpr size_t kLongestLine = 1 << 20;
  const std::unique_ptr<Line> line = connect(project);
  const Clock::time_point deadline = Clock::now() + patience_for_call(project);
  std::string text;
  for (std::string bytes; !(bytes = line->read(deadline)).empty();) {
    for (const char byte : bytes) {
      if (byte != '\r' && byte != '\n') text += byte;
      if (byte != '\n' && text.size() < kLongestLine) continue;
      if (text == kLastLine) return;
      check_for_crash(text, project.board());
      show(std::exchange(text, ""));
    }
  }
  fail(
      "the board didn't print the line {} within {} s; restart it, or give --project-option "
      "timeout_seconds=N",
      quote(kLastLine), patience_for_call(project) / 1s);
}

}  // namespace ingot::micro
