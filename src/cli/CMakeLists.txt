find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot ${sources})
ingot_program_internals(ingot)
target_link_libraries(ingot PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ingot_micro)
ingot_include_as_text(ingot report/page.html)
set_source_files_properties(main.cpp completion.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}"
  # CLI11 is slow to optimise, and runs once.
  COMPILE_OPTIONS -O0)
# The measured peak must not depend on the type of the build.
set_source_files_properties(report/peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
