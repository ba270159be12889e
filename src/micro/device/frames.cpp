#include "micro/device/frames.hpp"

#include <zlib.h>

#include <algorithm>
#include <utility>

namespace ingot::micro {
namespace {

constexpr char kEnd = '\xc0';
constexpr char kEscape = '\xdb';
constexpr char kEscapedEnd = '\xdc';
constexpr char kEscapedEscape = '\xdd';
constexpr size_t kLongestFrame = 4096;

}  // namespace

uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string word_bytes(uint32_t word) {
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

uint32_t word_at(std::string_view bytes, size_t position) {
  uint32_t word = 0;
  if (position < bytes.size()) bytes.copy(reinterpret_cast<char*>(&word), sizeof word, position);
  return word;
}

std::string frame(const std::string& message) {
  std::string bytes{kEnd};
  for (const char byte : message + word_bytes(checksum(message))) {
    bytes += byte == kEnd      ? std::string{kEscape, kEscapedEnd}
             : byte == kEscape ? std::string{kEscape, kEscapedEscape}
                               : std::string{byte};
  }
  return bytes + kEnd;
}

std::string_view without_unfinished_frame(std::string_view bytes) {
  return std::ranges::count(bytes, kEnd) % 2 == 1 ? bytes.substr(0, bytes.rfind(kEnd)) : bytes;
}

std::optional<std::string> FrameReader::take(char byte) {
  const bool was_escaped = std::exchange(is_escaped_, byte == kEscape);
  if (byte != kEnd) {
    if (!is_escaped_ && held_.size() < kLongestFrame)
      held_ += !was_escaped ? byte : byte == kEscapedEnd ? kEnd : kEscape;
    return std::nullopt;
  }
  if (held_.empty()) return std::nullopt;
  const std::string whole = std::exchange(held_, {});
  const std::string message =
      whole.substr(0, whole.size() - std::min(whole.size(), sizeof(uint32_t)));
  return word_at(whole, message.size()) == checksum(message) ? message : "";
}

}  // namespace ingot::micro
