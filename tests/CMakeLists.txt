find_package(GTest REQUIRED)

# ingot_test(FOLDER) builds tests/FOLDER/*.cpp as the program FOLDER_test.
function(ingot_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  ingot_program_internals(${folder}_test)
  target_include_directories(${folder}_test PRIVATE .)
  target_link_libraries(${folder}_test PRIVATE GTest::gmock_main)
  # Tests spend their time in the library, and build several times faster unoptimised.
  target_compile_options(${folder}_test PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endfunction()

ingot_test(formats)
