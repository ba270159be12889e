cmake_minimum_required(VERSION 3.25)
project(ingot VERSION 0.1.0 LANGUAGES C CXX)

option(INGOT_LLVM "Build the parts that link LLVM: the compiler and the tools on top" ON)
option(INGOT_PYTHON "Build the Python package" ON)
option(INGOT_TESTS "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's compile time goes into the same headers and templates, so files are compiled in
# batches. Names in unnamed namespaces must therefore be unique within a layer.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers)
# libstdc++ 12's own stable_sort uses a function that it deprecates.
add_compile_options(-Wno-deprecated-declarations)
# Constants are then folded to the same bits wherever Ingot was built.
add_compile_options(-ffp-contract=off -fsigned-char)

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let all checkouts share what they have compiled.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

include(cmake/Layers.cmake)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
# Debian's CMake package for libzip fails unless the command-line zip tools are installed too.
find_library(ZIP_LIBRARY zip REQUIRED)

# Data moves one way: a folder can include only the folders that it names here.
ingot_layer(base USES fmt::fmt)
ingot_layer(runtime USES ingot_base nlohmann_json::nlohmann_json)

# The runtime inside every artifact. Whatever this build's flags, it needs only the C library and
# runs on any CPU of its architecture.
file(GLOB portable_sources CONFIGURE_DEPENDS src/runtime/portable/*.c)
file(GLOB linux_sources CONFIGURE_DEPENDS src/runtime/embedded/*.cpp)
# As C++, the portable part's names can't collide with those of a user's operators in C.
set_source_files_properties(${portable_sources} PROPERTIES LANGUAGE CXX)
function(ingot_embedded_runtime platform)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "FLAGS;SOURCES")
  set(target ingot_embedded_${platform})
  add_library(${target} OBJECT ${portable_sources} ${the_SOURCES})
  target_include_directories(${target} PRIVATE include)
  # One batch gives one object, and lets the portable part inline the platform's functions.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(
    ${target}
    PRIVATE -O2 -g0 -fvisibility=hidden -fno-exceptions -fno-rtti -fno-stack-protector -fno-lto
            -fno-sanitize=all -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -ffunction-sections
            -fdata-sections ${the_FLAGS})
endfunction()
ingot_embedded_runtime(x86_64 FLAGS --target=x86_64-linux-gnu -march=x86-64 SOURCES ${linux_sources})
ingot_embedded_runtime(aarch64 FLAGS --target=aarch64-linux-gnu -march=armv8-a -mno-outline-atomics
                       SOURCES ${linux_sources})
set_target_properties(ingot_embedded_x86_64 ingot_embedded_aarch64 PROPERTIES EXCLUDE_FROM_ALL ON)

ingot_layer(formats USES ingot_base nlohmann_json::nlohmann_json ${ZIP_LIBRARY})
ingot_layer(target USES ingot_runtime)
ingot_layer(graph USES ingot_base)
ingot_layer(ops USES ingot_graph)
ingot_layer(import/interface USES ingot_ops)
ingot_layer(import/mlir USES ingot_import_interface ingot_formats)
ingot_layer(import/onnx USES ingot_import_interface)
ingot_layer(import/tflite USES ingot_import_interface)
ingot_layer(rewrite USES ingot_ops)
ingot_layer(loops USES ingot_base)
ingot_layer(plan USES ingot_ops ingot_target)
ingot_layer(schedule USES ingot_plan ingot_loops)
ingot_layer(lower USES ingot_schedule)
ingot_layer(kernels USES ingot_lower ingot_rewrite nlohmann_json::nlohmann_json)
ingot_layer(emit/c USES ingot_loops)
set(portable_headers program.h message.h runtime.h artifact.h)
list(TRANSFORM portable_headers PREPEND src/runtime/portable/)
ingot_include_as_one_text(ingot_emit_c runtime ${portable_headers} ${portable_sources}
                          src/emit/c/platform.c)
ingot_include_as_text(ingot_emit_c src/emit/c/firmware_floats.h)
ingot_layer(emit/gpu USES ingot_emit_c)
ingot_include_as_text(ingot_emit_gpu src/emit/gpu/instructions.cu)
ingot_include_as_text(ingot_emit_gpu src/emit/gpu/prelude.cl)
ingot_include_as_text(ingot_emit_gpu src/emit/gpu/prelude.cu)
set(compiler_layers formats target graph ops import/interface import/mlir import/onnx import/tflite
                    rewrite loops plan schedule lower kernels emit/c emit/gpu)

if(INGOT_LLVM)
  include(cmake/LLVM.cmake)
  ingot_layer(emit/llvm USES ingot_loops ingot_target)
  target_link_libraries(ingot_emit_llvm PRIVATE ingot_llvm)
  include(cmake/Bundled.cmake)
  ingot_layer(driver USES ingot_formats ingot_import_mlir ingot_import_onnx ingot_import_tflite
                          ingot_rewrite ingot_kernels ingot_emit_gpu ingot_emit_llvm)
  ingot_include_as_text(ingot_driver src/driver/export/loader.mjs)
  ingot_layer(session USES ingot_driver)
  ingot_layer(custom USES ingot_session)
  ingot_include_as_text(ingot_custom src/custom/firmware/operator.hpp)
  ingot_include_as_text(ingot_custom src/custom/firmware/standard.hpp)
  foreach(layer driver session custom)
    target_compile_definitions(ingot_${layer} PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
  endforeach()
  ingot_layer(verify USES ingot_session ingot_formats)
  ingot_layer(nn USES ingot_rewrite ingot_formats)
  ingot_layer(platform USES ingot_nn ingot_session)
  ingot_layer(generate USES ingot_platform)
  list(APPEND compiler_layers emit/llvm driver session custom verify nn platform generate)
endif()

ingot_shared_library(runtime LAYERS base runtime)
ingot_shared_library(compiler LAYERS ${compiler_layers})
target_link_libraries(ingot_compiler_library PUBLIC ingot::runtime)

if(INGOT_LLVM)
  add_subdirectory(src/micro)
  add_subdirectory(src/cli)
  add_subdirectory(src/provider)
  if(INGOT_PYTHON)
    add_subdirectory(python)
  endif()
endif()

if(INGOT_LLVM)
  include(cmake/Install.cmake)
endif()

if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(INGOT_LLVM)
    add_subdirectory(examples/llama)
  endif()
endif()
