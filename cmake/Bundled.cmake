# Builds the files that src/emit/llvm/bundled.cpp stores inside the compiler.
set(bundled ${PROJECT_BINARY_DIR}/bundled)
set(bundled_files abi.h op_abi.h op.hpp op_dtype.hpp)
list(TRANSFORM bundled_files PREPEND ${PROJECT_SOURCE_DIR}/include/ingot/)

function(ingot_bundle file source)
  add_custom_command(
    OUTPUT ${bundled}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${source} ${bundled}/${file}
    DEPENDS ${source} ${ARGN})
  set(bundled_files ${bundled_files} ${bundled}/${file} PARENT_SCOPE)
endfunction()

set(embedded src/runtime/embedded)
file(GLOB windows_sources CONFIGURE_DEPENDS ${embedded}/windows/*.cpp)
ingot_embedded_runtime(
  windows FLAGS --target=x86_64-w64-mingw32 -march=x86-64 -D_UCRT -DWIN32_LEAN_AND_MEAN -DNOGDI
  SOURCES ${embedded}/cpu_check.cpp ${embedded}/pool.cpp ${embedded}/stop.cpp ${windows_sources})
file(GLOB web_sources CONFIGURE_DEPENDS ${embedded}/web/*.cpp)
# Debian has the C library under this older name of the target.
set(for_wasm32 --target=wasm32-wasi -Wno-deprecated)
ingot_embedded_runtime(wasm32 FLAGS ${for_wasm32} -Os -matomics
                       SOURCES ${embedded}/pool.cpp ${web_sources})
set_target_properties(ingot_embedded_windows ingot_embedded_wasm32
                      PROPERTIES POSITION_INDEPENDENT_CODE OFF)

foreach(platform x86_64 aarch64 windows wasm32)
  ingot_bundle(${platform}/runtime.o $<TARGET_OBJECTS:ingot_embedded_${platform}> ingot_embedded_${platform})
endforeach()

foreach(architecture x86_64 aarch64)
  set(folder ${bundled}/${architecture})
  file(MAKE_DIRECTORY ${folder})
  foreach(library libc.so.6 libm.so.6 libpthread.so.0 libdl.so.2)
    add_custom_command(
      OUTPUT ${folder}/${library}
      COMMAND ${CMAKE_C_COMPILER} --target=${architecture}-linux-gnu -fuse-ld=lld -nostdlib -shared
              -Wl,-soname,${library} -x c /dev/null -o ${folder}/${library})
    list(APPEND bundled_files ${folder}/${library})
  endforeach()
endforeach()

# WebAssembly has no system to lend it these, so a module takes what it uses of them.
execute_process(COMMAND ${CMAKE_C_COMPILER} ${for_wasm32} -print-libgcc-file-name
                OUTPUT_VARIABLE wasm_builtins OUTPUT_STRIP_TRAILING_WHITESPACE)
set(WASI_LIBC /usr/lib/wasm32-wasi/libc.a CACHE FILEPATH "The C library for WebAssembly")
ingot_bundle(wasm32/libc.a ${WASI_LIBC})
ingot_bundle(wasm32/builtins.a ${wasm_builtins})

set_source_files_properties(src/emit/llvm/bundled.cpp PROPERTIES
  OBJECT_DEPENDS "${bundled_files}" INCLUDE_DIRECTORIES ${bundled} SKIP_UNITY_BUILD_INCLUSION ON)
