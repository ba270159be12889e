find_package(ZLIB REQUIRED)
# The shared library would bring in an XML parser and ICU, and only tar is used.
find_library(ARCHIVE_LIBRARY libarchive.a REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ingot_micro STATIC ${sources})
ingot_program_internals(ingot_micro)
target_link_libraries(ingot_micro PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB ${ARCHIVE_LIBRARY} -Wl,--gc-sections)
target_compile_definitions(ingot_micro PRIVATE INGOT_VERSION="${PROJECT_VERSION}")

file(GLOB texts CONFIGURE_DEPENDS boards.json firmware/*)
foreach(text ${texts})
  ingot_include_as_text(ingot_micro ${text})
endforeach()
