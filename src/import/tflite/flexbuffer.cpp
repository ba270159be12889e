#include "import/tflite/flexbuffer.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::tflite {
namespace {

/// A type's byte has this in its high six bits, and the logarithm of a width in the others.
enum class FlexType : uint8_t {
  Null,
  Int,
  UInt,
  Float,
  IndirectInt = 6,
  IndirectUInt,
  IndirectFloat,
  Map,
  Bool = 26,
};

FlexType flex_type(uint64_t packed) { return static_cast<FlexType>(packed >> 2); }
size_t flex_width(uint64_t packed) { return size_t{1} << (packed & 3); }

void require_intact(bool holds) {
  if (!holds) fail("its options are damaged, or are no FlexBuffer map");
}

}  // namespace

// A position before the start wraps around, and `word` refuses it as it does one past the end.
FlexMap::FlexMap(std::span<const std::byte> bytes) : bytes_(bytes) {
  const size_t root_width = word(bytes.size() - 1, 1);
  const uint64_t root_type = word(bytes.size() - 2, 1);
  require_intact(flex_type(root_type) == FlexType::Map);
  values_ = follow(bytes.size() - 2 - root_width, root_width);
  value_width_ = flex_width(root_type);
  size_ = word(values_ - value_width_, value_width_);
  key_width_ = word(values_ - 2 * value_width_, value_width_);
  keys_ = follow(values_ - 3 * value_width_, value_width_);
  require_intact(size_ <= bytes.size());
}

double FlexMap::number(std::string_view key, std::optional<double> otherwise) const {
  using enum FlexType;
  for (size_t i = 0; i < size_; ++i) {
    if (!is_key(follow(keys_ + i * key_width_, key_width_), key)) continue;
    const uint64_t packed = word(values_ + size_ * value_width_ + i, 1);
    const FlexType type = flex_type(packed);
    if (type == Null) break;
    const bool is_indirect = type >= IndirectInt && type <= IndirectFloat;
    const size_t slot = values_ + i * value_width_;
    const size_t width = is_indirect ? flex_width(packed) : value_width_;
    const uint64_t bits = word(is_indirect ? follow(slot, value_width_) : slot, width);
    if (type == UInt || type == IndirectUInt || type == Bool) return static_cast<double>(bits);
    if (type == Int || type == IndirectInt) {
      const size_t unused = 64 - 8 * width;
      return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
    }
    if ((type != Float && type != IndirectFloat) || width < sizeof(float))
      fail("its option {} must be a number", quote(key));
    return width == sizeof(float) ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                  : std::bit_cast<double>(bits);
  }
  if (!otherwise) fail("its option {} is missing", quote(key));
  return *otherwise;
}

int32_t FlexMap::count(std::string_view key, int32_t least, std::optional<double> otherwise) const {
  const double value = number(key, otherwise);
  if (!(value >= least && value <= INT32_MAX))
    fail("its option {} is {}, and must be from {} to 2^31 - 1", quote(key), value, least);
  return static_cast<int32_t>(value);
}

int32_t FlexMap::within(std::string_view key, int32_t least, int32_t most) const {
  const double value = number(key);
  if (!(value >= least && value <= most) || value != std::floor(value))
    fail("its option {} is {}, and must be a whole number from {} to {}", quote(key), value, least,
         most);
  return static_cast<int32_t>(value);
}

uint64_t FlexMap::word(size_t at, size_t width) const {
  uint64_t value = 0;
  require_intact(std::has_single_bit(width) && width <= sizeof value && at <= bytes_.size() &&
                 width <= bytes_.size() - at);
  std::memcpy(&value, &bytes_[at], width);
  return value;
}

size_t FlexMap::follow(size_t at, size_t width) const {
  const uint64_t distance = word(at, width);
  require_intact(distance <= at);
  return at - distance;
}

bool FlexMap::is_key(size_t at, std::string_view key) const {
  return key.size() < bytes_.size() - at && std::memcmp(&bytes_[at], key.data(), key.size()) == 0 &&
         bytes_[at + key.size()] == std::byte();
}

}  // namespace ingot::tflite
