find_package(ZLIB REQUIRED)
find_library(ARCHIVE_LIBRARY libarchive.a REQUIRED)

add_library(fuzz_readers STATIC readers.cpp ../../src/micro/device/frames.cpp)
foreach(name archive/archive archive/metadata archive/tar boards/board_format boards/board_header
             boards/cores boards/json_field)
  target_sources(fuzz_readers PRIVATE ../../src/micro/${name}.cpp)
endforeach()
ingot_include_as_text(fuzz_readers ${PROJECT_SOURCE_DIR}/src/micro/boards.json)
target_include_directories(fuzz_readers PUBLIC .. ../../src)
# Only these layers, so that the fuzzers build soon.
foreach(layer base formats graph ops import_interface import_mlir import_onnx import_tflite)
  target_link_libraries(fuzz_readers PUBLIC ingot_${layer})
endforeach()
target_link_libraries(fuzz_readers PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json ${ARCHIVE_LIBRARY}
                                           -Wl,--gc-sections)

add_executable(fuzz_test findings_test.cpp)
target_link_libraries(fuzz_test PRIVATE fuzz_readers GTest::gtest_main)
target_compile_definitions(fuzz_test PRIVATE FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")
add_test(NAME fuzz COMMAND fuzz_test)

add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_readers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
