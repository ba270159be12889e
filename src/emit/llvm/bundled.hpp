// Files that were built with Ingot and are stored inside it, so that users need no toolchain.
#pragma once

#include <string_view>

namespace ingot::emit::bundled {

struct Platform {
  /// runtime/embedded as one object file.
  std::string_view runtime;
  /// Empty libraries named libc.so.6 and libm.so.6. Linking them makes an artifact ask for those.
  std::string_view libc_stub;
  std::string_view libm_stub;
};

Platform x86_64();
Platform aarch64();

/// The text of ingot/abi.h.
std::string_view abi_header();
/// Of ingot/op_abi.h and ingot/op.hpp.
std::string_view op_abi_header();
std::string_view op_header();

}  // namespace ingot::emit::bundled
