#include "emit/llvm/bundled.hpp"

// The build puts the files on the assembler's include path.
#define INGOT_BUNDLE(name, file)                                                                   \
  asm(".pushsection .rodata\n" #name "_begin: .incbin \"" file "\"\n" #name "_end:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name##_begin[], name##_end[];
#define INGOT_BYTES(name) std::string_view(name##_begin, name##_end)

#define INGOT_PLATFORM(name)                                                                     \
  INGOT_BUNDLE(name##_runtime, #name "/runtime.o")                                               \
  INGOT_BUNDLE(name##_libc, #name "/libc.so.6")                                                  \
  INGOT_BUNDLE(name##_libm, #name "/libm.so.6")                                                  \
  INGOT_BUNDLE(name##_libpthread, #name "/libpthread.so.0")                                      \
  INGOT_BUNDLE(name##_libdl, #name "/libdl.so.2")                                                \
  Platform name() {                                                                              \
    return {INGOT_BYTES(name##_runtime),                                                         \
            {INGOT_BYTES(name##_libc), INGOT_BYTES(name##_libm), INGOT_BYTES(name##_libpthread), \
             INGOT_BYTES(name##_libdl)}};                                                        \
  }

namespace ingot::emit::bundled {

INGOT_PLATFORM(x86_64)
INGOT_PLATFORM(aarch64)

INGOT_BUNDLE(windows_runtime, "windows/runtime.o")
Platform windows() { return {INGOT_BYTES(windows_runtime)}; }

INGOT_BUNDLE(wasm32_runtime, "wasm32/runtime.o")
INGOT_BUNDLE(wasm32_libc, "wasm32/libc.a")
INGOT_BUNDLE(wasm32_builtins, "wasm32/builtins.a")
Platform wasm32() {
  return {INGOT_BYTES(wasm32_runtime), {INGOT_BYTES(wasm32_libc), INGOT_BYTES(wasm32_builtins)}};
}

INGOT_BUNDLE(header, "ingot/abi.h")
std::string_view abi_header() { return INGOT_BYTES(header); }
INGOT_BUNDLE(op_abi, "ingot/op_abi.h")
std::string_view op_abi_header() { return INGOT_BYTES(op_abi); }
INGOT_BUNDLE(op, "ingot/op.hpp")
std::string_view op_header() { return INGOT_BYTES(op); }
INGOT_BUNDLE(op_dtype, "ingot/op_dtype.hpp")
std::string_view op_dtype_header() { return INGOT_BYTES(op_dtype); }

}  // namespace ingot::emit::bundled
