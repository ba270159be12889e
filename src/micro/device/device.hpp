// A project's firmware, running on its board.
#pragma once

#include "micro/device/frames.hpp"
#include "micro/device/line.hpp"
#include "micro/project/project.hpp"

namespace ingot::micro {

/// It is a UserError unless they have the function's types.
void check_inputs(const FunctionInfo& function, const std::vector<Tensor>& inputs);
[[noreturn]] void fail_senseless();

class Device {
 public:
  struct Call {
    std::vector<Tensor> outputs;
    /// Of the board's counter.
    uint32_t ticks;
    uint32_t stack_bytes;
    /// On the host's clock, without moving the tensors.
    Clock::duration time;
  };

  /// Boots an emulated board, and resets the model's state. The project must outlive this.
  /// Without a seed, a model that draws gets one from the host's entropy.
  explicit Device(const Project& project, std::optional<uint64_t> seed = {});

  /// The inputs must have the function's types.
  Call call(int function, const std::vector<Tensor>& inputs);
  /// Of the variant that the firmware was built with.
  uint32_t arena_bytes() const { return arena_bytes_; }

 private:
  friend class TracedDevice;

  void write_inputs(int function, const std::vector<Tensor>& inputs);
  /// A `fault` other than 0 is a UserError with its message.
  std::vector<Tensor> read_outputs(int function, uint32_t fault);
  /// In as many requests as it takes.
  std::string read(char command, int64_t offset, size_t count);
  /// Sends a request again for as long as it or its reply is damaged. Returns the reply's data.
  std::string ask(char command, const std::string& data, size_t reply_bytes);

  const Project& project_;
  std::unique_ptr<Line> line_;
  /// What came together with the last reply, and after it.
  std::string received_;
  FrameReader reader_;
  char sequence_ = 0;
  /// How long a silence shows that a request was lost.
  Clock::duration repeat_after_;
  /// Of the last request. The board may yet answer each.
  int unanswered_copies_ = 0;
  size_t chunk_bytes_ = 0;
  uint32_t arena_bytes_ = 0;
};

/// Passes on what a standalone project prints, until it is done or falls silent.
void watch(const Project& project, const std::function<void(std::string_view line)>& show);

}  // namespace ingot::micro
