// BLAKE3 and XXH3, from LLVM's support library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace llvm {
class BLAKE3;
}

namespace ingot::emit {

using Digest = std::array<uint8_t, 32>;

/// Hashes a list of fields. Each goes in with its length, so that no two lists look alike.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  Hasher& add(std::span<const std::byte> bytes);
  Hasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  Hasher& add(const Digest& digest) { return add(std::as_bytes(std::span(digest))); }
  Hasher& add(int64_t number) { return add(std::as_bytes(std::span(&number, 1))); }

  /// Without a length, so where one piece ends and the next starts makes no difference.
  Hasher& extend(std::span<const std::byte> bytes);

  Digest digest() const;

 private:
  std::unique_ptr<llvm::BLAKE3> state_;
};

/// Several times faster than a digest. It shows damage, but can be forged.
uint64_t checksum(std::span<const std::byte> bytes);

}  // namespace ingot::emit
