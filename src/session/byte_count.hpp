#pragma once

#include <cstdint>
#include <string_view>

namespace ingot {

/// Reads a size as people type it: "0", "500M", "1.5 GB", "2GiB". Anything else is a UserError.
uint64_t parse_byte_count(std::string_view text);

}  // namespace ingot
