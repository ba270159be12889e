# Builds the files that src/emit/llvm/bundled.cpp stores inside the compiler.
set(bundled ${PROJECT_BINARY_DIR}/bundled)
file(MAKE_DIRECTORY ${bundled})

add_custom_command(
  OUTPUT ${bundled}/runtime.o
  COMMAND ${CMAKE_C_COMPILER} -fuse-ld=lld -nostdlib -r $<TARGET_OBJECTS:ingot_embedded>
          -o ${bundled}/runtime.o
  DEPENDS ingot_embedded $<TARGET_OBJECTS:ingot_embedded>
  COMMAND_EXPAND_LISTS)
set(bundled_files ${bundled}/runtime.o ${PROJECT_SOURCE_DIR}/include/ingot/abi.h)

foreach(library libc.so.6 libm.so.6)
  add_custom_command(
    OUTPUT ${bundled}/${library}
    COMMAND ${CMAKE_C_COMPILER} -fuse-ld=lld -nostdlib -shared -Wl,-soname,${library} -x c /dev/null
            -o ${bundled}/${library})
  list(APPEND bundled_files ${bundled}/${library})
endforeach()

set_source_files_properties(src/emit/llvm/bundled.cpp PROPERTIES
  OBJECT_DEPENDS "${bundled_files}" INCLUDE_DIRECTORIES ${bundled} SKIP_UNITY_BUILD_INCLUSION ON)
