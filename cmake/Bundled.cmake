# Builds the files that src/emit/llvm/bundled.cpp stores inside the compiler.
set(bundled ${PROJECT_BINARY_DIR}/bundled)
set(bundled_files abi.h op_abi.h op.hpp)
list(TRANSFORM bundled_files PREPEND ${PROJECT_SOURCE_DIR}/include/ingot/)

foreach(architecture x86_64 aarch64)
  set(folder ${bundled}/${architecture})
  set(objects $<TARGET_OBJECTS:ingot_embedded_${architecture}>)
  set(link ${CMAKE_C_COMPILER} --target=${architecture}-linux-gnu -fuse-ld=lld -nostdlib)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/runtime.o
    COMMAND ${link} -r ${objects} -o ${folder}/runtime.o
    DEPENDS ingot_embedded_${architecture} ${objects}
    COMMAND_EXPAND_LISTS)
  list(APPEND bundled_files ${folder}/runtime.o)

  foreach(library libc.so.6 libm.so.6 libpthread.so.0 libdl.so.2)
    add_custom_command(
      OUTPUT ${folder}/${library}
      COMMAND ${link} -shared -Wl,-soname,${library} -x c /dev/null -o ${folder}/${library})
    list(APPEND bundled_files ${folder}/${library})
  endforeach()
endforeach()

set_source_files_properties(src/emit/llvm/bundled.cpp PROPERTIES
  OBJECT_DEPENDS "${bundled_files}" INCLUDE_DIRECTORIES ${bundled} SKIP_UNITY_BUILD_INCLUSION ON)
