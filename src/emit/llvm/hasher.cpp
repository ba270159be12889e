#include "emit/llvm/hasher.hpp"

#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/xxhash.h>

#include "base/mapped_pages.hpp"

namespace ingot::emit {

Hasher::Hasher() : state_(std::make_unique<llvm::BLAKE3>()) {}
Hasher::~Hasher() = default;

Hasher& Hasher::add(std::span<const std::byte> bytes) {
  const uint64_t size = bytes.size();
  state_->update(llvm::ArrayRef(reinterpret_cast<const uint8_t*>(&size), sizeof size));
  return extend(bytes);
}

Hasher& Hasher::extend(std::span<const std::byte> bytes) {
  read_in_pieces(bytes, [&](std::span<const std::byte> piece) {
    state_->update(llvm::ArrayRef(reinterpret_cast<const uint8_t*>(piece.data()), piece.size()));
  });
  return *this;
}

Digest Hasher::digest() const { return state_->result(); }

uint64_t checksum(std::span<const std::byte> bytes) {
  return llvm::xxh3_64bits(
      llvm::ArrayRef(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
}

}  // namespace ingot::emit
