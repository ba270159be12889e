// Reading through a large mapped file without keeping all of it in the process's memory.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace ingot {

/// If the bytes lie in a MappedFile, leaves their pages to the system's cache. They stay readable.
/// Any other memory is left alone.
void release_pages(std::span<const std::byte> bytes);

/// Gives `read` the bytes in consecutive pieces, and releases the pages of each. It can be
/// interrupted between them.
void read_in_pieces(std::span<const std::byte> bytes,
                    const std::function<void(std::span<const std::byte>)>& read);

/// MappedFile tells of its mappings with these.
void remember_mapping(std::span<const std::byte> mapping);
void forget_mapping(std::span<const std::byte> mapping);

}  // namespace ingot
