# The target ingot_llvm: LLVM and lld, linked statically, with only the back ends that Ingot uses.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

set(back_ends X86 AArch64 WebAssembly)
llvm_map_components_to_libnames(llvm_libraries ${back_ends} dtlto libdriver lto option passes
                                debuginfopdb windowsdriver windowsmanifest)
# lld's own CMake targets would pull in the shared LLVM.
foreach(part COFF ELF Wasm Common)
  find_library(LLD_${part} liblld${part}.a HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
  list(APPEND lld_libraries ${LLD_${part}})
endforeach()

# lld initialises every back end, for link-time optimisation, which Ingot never asks of it.
set(stubs "")
foreach(back_end IN LISTS LLVM_TARGETS_TO_BUILD)
  if(NOT back_end IN_LIST back_ends)
    foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
      string(APPEND stubs "void LLVMInitialize${back_end}${part}(void) {}\n")
    endforeach()
  endif()
endforeach()
file(CONFIGURE OUTPUT unused_back_ends.c CONTENT "${stubs}")

add_library(ingot_llvm STATIC ${PROJECT_BINARY_DIR}/unused_back_ends.c)
target_include_directories(ingot_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ingot_llvm INTERFACE ${lld_libraries} ${llvm_libraries})
