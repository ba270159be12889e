// Files that were built with Ingot and are stored inside it, so that users need no toolchain.
#pragma once

#include <array>
#include <string_view>

namespace ingot::emit::bundled {

struct Platform {
  /// runtime/embedded as one object file.
  std::string_view runtime;
  /// Empty libraries with the names of glibc's parts. Linking them makes an artifact ask for those.
  /// Before version 2.34, threads and `dlopen` were in parts of their own.
  std::array<std::string_view, 4> stubs;
};

Platform x86_64();
Platform aarch64();

/// The text of ingot/abi.h.
std::string_view abi_header();
/// Of ingot/op_abi.h and ingot/op.hpp.
std::string_view op_abi_header();
std::string_view op_header();

}  // namespace ingot::emit::bundled
