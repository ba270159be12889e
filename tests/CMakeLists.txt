find_package(GTest REQUIRED)

# Tests spend their time in the library, and build several times faster unoptimised.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
ingot_program_internals(test_support)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC GTest::gmock_main)

# ingot_test(FOLDER) builds tests/FOLDER/*.cpp as the program FOLDER_test.
function(ingot_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  ingot_program_internals(${folder}_test)
  target_link_libraries(${folder}_test PRIVATE test_support)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endfunction()

foreach(folder base formats graph onnx rewrite schedule)
  ingot_test(${folder})
endforeach()
if(INGOT_LLVM)
  ingot_test(compile)
  add_executable(arm_caller compile/caller.c)
  target_include_directories(arm_caller PRIVATE ../include)
  target_compile_options(arm_caller PRIVATE --target=aarch64-linux-gnu)
  target_link_options(arm_caller PRIVATE --target=aarch64-linux-gnu)
  target_compile_definitions(compile_test PRIVATE ARM_CALLER="$<TARGET_FILE:arm_caller>")
  add_custom_command(
    OUTPUT caller.exe
    COMMAND x86_64-w64-mingw32-gcc -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/compile/caller.c
            -o caller.exe
    DEPENDS compile/caller.c)
  add_custom_target(windows_caller DEPENDS caller.exe)
  target_compile_definitions(compile_test PRIVATE WINDOWS_CALLER="${CMAKE_CURRENT_BINARY_DIR}/caller.exe"
                                                  WINE_PREFIX="${CMAKE_CURRENT_BINARY_DIR}/wine")
  add_dependencies(compile_test arm_caller windows_caller)
  add_subdirectory(fake_cuda)
  set(fake_cuda ${PROJECT_BINARY_DIR}/fake_cuda)
  set(emulated "LD_LIBRARY_PATH=${fake_cuda}:${fake_cuda}/nvrtc")
  if(NOT EXISTS /dev/nvidiactl)
    set_tests_properties(compile PROPERTIES ENVIRONMENT ${emulated})
  endif()
  # Before sm_90, products take other instructions.
  add_test(NAME compile_for_sm_80 COMMAND compile_test --gtest_filter=*/Gpu.*/cuda)
  set_tests_properties(compile_for_sm_80 PROPERTIES ENVIRONMENT "${emulated};FAKE_CUDA_LEVEL=80")
  ingot_test(verify)
  ingot_test(nn)
endif()

add_subdirectory(fuzz)

ingot_test(runtime)
set_source_files_properties(runtime/sample_program.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The test compiles the embedded runtime for itself, so that the sanitisers see it.
target_sources(runtime_test PRIVATE ${portable_sources} ${linux_sources})
set_source_files_properties(${portable_sources} PROPERTIES LANGUAGE CXX)

# sample_library(NAME FEATURES) links a small program as the compiler would. The runtime's test
# finds it at NAME_LIBRARY.
function(sample_library name cpu_features)
  set(target ${name}_library)
  add_library(${target} MODULE runtime/sample_program.cpp $<TARGET_OBJECTS:ingot_embedded_${CMAKE_SYSTEM_PROCESSOR}>)
  target_include_directories(${target} PRIVATE ../src ../include)
  target_compile_definitions(${target} PRIVATE SAMPLE_CPU_FEATURES=${cpu_features})
  target_compile_options(${target} PRIVATE -fvisibility=hidden -fno-sanitize=all)
  target_link_options(${target} PRIVATE LINKER:--defsym=ingot_sample=embedded_entry)
  string(TOUPPER ${target} macro)
  target_compile_definitions(runtime_test PRIVATE ${macro}="$<TARGET_FILE:${target}>")
  add_dependencies(runtime_test ${target})
endfunction()
sample_library(sample 0)
sample_library(demanding UINT64_MAX)

