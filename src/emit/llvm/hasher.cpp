#include "emit/llvm/hasher.hpp"

#include <llvm/Support/BLAKE3.h>

namespace ingot::emit {

Hasher::Hasher() : state_(std::make_unique<llvm::BLAKE3>()) {}
Hasher::~Hasher() = default;

Hasher& Hasher::add(std::span<const std::byte> bytes) {
  const uint64_t size = bytes.size();
  state_->update(llvm::ArrayRef(reinterpret_cast<const uint8_t*>(&size), sizeof size));
  state_->update(llvm::ArrayRef(reinterpret_cast<const uint8_t*>(bytes.data()), size));
  return *this;
}

Digest Hasher::digest() const { return state_->result(); }

}  // namespace ingot::emit
