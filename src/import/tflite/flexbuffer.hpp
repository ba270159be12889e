// The options of most custom operators: a FlexBuffer that maps names to numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ingot::tflite {

/// Nobody vouches for the bytes, so each access is checked, and damage is a UserError.
class FlexMap {
 public:
  explicit FlexMap(std::span<const std::byte> bytes);

  /// An integer, a float or a bool. Without `otherwise`, the key must be there.
  double number(std::string_view key, std::optional<double> otherwise = std::nullopt) const;
  /// The same, but it must be at least `least`, and fit an int32.
  int32_t count(std::string_view key, int32_t least,
                std::optional<double> otherwise = std::nullopt) const;
  /// A whole number from `least` to `most`.
  int32_t within(std::string_view key, int32_t least, int32_t most) const;

 private:
  /// An unsigned integer of `width` bytes.
  uint64_t word(size_t at, size_t width) const;
  /// The position that the offset at `at` points back to.
  size_t follow(size_t at, size_t width) const;
  bool is_key(size_t at, std::string_view key) const;

  std::span<const std::byte> bytes_;
  size_t size_;
  size_t keys_;
  size_t key_width_;
  /// The values are followed by a byte for each, which holds its type.
  size_t values_;
  size_t value_width_;
};

}  // namespace ingot::tflite
