#pragma once

#include <cstddef>
#include <memory>

namespace ingot {

/// On the first device. Null if it has no room.
std::shared_ptr<std::byte[]> allocate_on_cuda(size_t bytes);

}  // namespace ingot
