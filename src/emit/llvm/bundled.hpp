// Files that were built with Ingot and are stored inside it, so that users need no toolchain.
#pragma once

#include <string_view>
#include <vector>

namespace ingot::emit::bundled {

struct Platform {
  /// runtime/embedded as one object file.
  std::string_view runtime;
  /// Empty libraries with the names of glibc's parts. Linking them makes an artifact ask for those.
  /// Before version 2.34, threads and `dlopen` were in parts of their own.
  /// For WebAssembly, they are real static libraries.
  std::vector<std::string_view> libraries;
};

Platform x86_64();
Platform aarch64();
Platform wasm32();
Platform windows();

/// The text of ingot/abi.h.
std::string_view abi_header();
/// Of ingot/op_abi.h, ingot/op.hpp and ingot/op_dtype.hpp.
std::string_view op_abi_header();
std::string_view op_header();
std::string_view op_dtype_header();

}  // namespace ingot::emit::bundled
