#include "message.hpp"

namespace ingot::embedded {

void Message::put(char character) {
  if (length_ + 1 == sizeof(text_)) return;
  text_[length_++] = character;
  text_[length_] = '\0';
}

Message& Message::clear() {
  length_ = 0;
  text_[0] = '\0';
  return *this;
}

Message& Message::operator<<(const char* text) {
  while (*text) put(*text++);
  return *this;
}

Message& Message::operator<<(Name name) {
  constexpr size_t kLongestName = 200;
  constexpr char kHexDigits[] = "0123456789abcdef";
  for (size_t i = 0; name.text[i]; ++i) {
    const auto byte = static_cast<uint8_t>(name.text[i]);
    const bool continues_character = (byte & 0xc0) == 0x80;
    if (i >= kLongestName && !continues_character) return *this << "...";
    if (byte < 0x20 || byte == 0x7f) {
      *this << "\\x";
      put(kHexDigits[byte / 16]);
      put(kHexDigits[byte % 16]);
    } else {
      put(name.text[i]);
    }
  }
  return *this;
}

Message& Message::operator<<(int64_t number) {
  if (number < 0) put('-');
  if (number / 10 != 0) *this << __builtin_labs(number / 10);
  put(static_cast<char>('0' + __builtin_labs(number % 10)));
  return *this;
}

Message& Message::operator<<(IngotDType type) {
  switch (type.code) {
    case INGOT_INT: *this << "i" << type.bits; break;
    case INGOT_UINT: *this << "ui" << type.bits; break;
    case INGOT_FLOAT: *this << "f" << type.bits; break;
    case INGOT_BFLOAT: *this << "bf" << type.bits; break;
    case INGOT_COMPLEX: *this << "complex<f" << type.bits / 2 << ">"; break;
    case INGOT_BOOL: type.bits == 8 ? *this << "i1" : *this << "bool" << type.bits; break;
    case INGOT_FLOAT8_E4M3B11FNUZ: *this << "f" << type.bits << "E4M3B11FNUZ"; break;
    case INGOT_FLOAT8_E4M3FN: *this << "f" << type.bits << "E4M3FN"; break;
    case INGOT_FLOAT8_E4M3FNUZ: *this << "f" << type.bits << "E4M3FNUZ"; break;
    case INGOT_FLOAT8_E5M2: *this << "f" << type.bits << "E5M2"; break;
    case INGOT_FLOAT8_E5M2FNUZ: *this << "f" << type.bits << "E5M2FNUZ"; break;
    case INGOT_FLOAT8_E8M0FNU: *this << "f" << type.bits << "E8M0FNU"; break;
    case INGOT_FLOAT4_E2M1FN: *this << "f" << type.bits << "E2M1FN"; break;
    default: *this << "(type code " << type.code << ")";
  }
  return type.lanes == 1 ? *this : *this << "(" << type.lanes << " lanes)";
}

Message& Message::operator<<(const IngotTensorInfo& info) {
  *this << info.dtype << "[";
  for (int32_t axis = 0; axis < info.ndim; ++axis) {
    *this << (axis > 0 ? "," : "") << Name{info.dim_names[axis]};
  }
  return *this << "]";
}

Message& Message::operator<<(const IngotTensor& tensor) {
  // A rank like this one is more likely an unset field than the length of `shape`.
  constexpr int32_t kImplausibleRank = 65;
  *this << tensor.dtype;
  if (tensor.ndim < 0 || tensor.ndim >= kImplausibleRank)
    return *this << " of rank " << tensor.ndim;
  if (tensor.ndim > 0 && !tensor.shape) return *this << " with a NULL shape";
  *this << "[";
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) {
    *this << (axis > 0 ? "," : "") << tensor.shape[axis];
  }
  return *this << "]";
}

}  // namespace ingot::embedded
