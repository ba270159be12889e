// Messages on a serial line: each with its CRC-32, between SLIP's marks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ingot::micro {

uint32_t checksum(std::string_view bytes);
/// Little-endian.
std::string word_bytes(uint32_t word);
uint32_t word_at(std::string_view bytes, size_t position);

std::string frame(const std::string& message);
/// The bytes before a last frame that has started, and not yet ended.
std::string_view without_unfinished_frame(std::string_view bytes);

class FrameReader {
 public:
  /// At the end of a frame, gives its message, which is empty if it is damaged.
  std::optional<std::string> take(char byte);

 private:
  std::string held_;
  bool is_escaped_ = false;
};

}  // namespace ingot::micro
