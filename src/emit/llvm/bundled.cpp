#include "emit/llvm/bundled.hpp"

// The build puts the files on the assembler's include path.
#define INGOT_BUNDLE(name, file)                                                    \
  asm(".pushsection .rodata\n" #name "_begin: .incbin \"" file "\"\n" #name         \
      "_end:\n"                                                                     \
      ".popsection");                                                               \
  extern "C" [[gnu::visibility("hidden")]] const char name##_begin[], name##_end[]; \
  std::string_view name() { return {name##_begin, name##_end}; }

namespace ingot::emit::bundled {

INGOT_BUNDLE(runtime, "runtime.o")
INGOT_BUNDLE(libc_stub, "libc.so.6")
INGOT_BUNDLE(libm_stub, "libm.so.6")
INGOT_BUNDLE(abi_header, "ingot/abi.h")

}  // namespace ingot::emit::bundled
