#include "micro/archive/layouts.hpp"

#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/text.hpp"
#include "micro/project/sources.hpp"

namespace ingot::micro {
namespace {

/// A model has no version, and each of these tools wants one.
constexpr std::string_view kLibraryVersion = "1.0.0";

constexpr std::string_view kCMakeLibrary =
    R"(# Written by Ingot. Link the target {0}, and include {0}.h.
cmake_minimum_required(VERSION 3.15)
{1}project({0} LANGUAGES {2})

add_library({0} STATIC{3})
target_include_directories({0} PUBLIC include)
target_compile_features({0} PRIVATE {4})
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
  # A build that has no type would leave the model several times slower.
  if(NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
    target_compile_options({0} PRIVATE "$<$<CONFIG:>:-O2>")
  endif()
  target_compile_options({0} PRIVATE -ffunction-sections -fdata-sections
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
  target_link_libraries({0} PUBLIC m)
endif()
)";

/// Only the project above knows the flags for its core, and it links in the library's languages.
constexpr std::string_view kCMakeNeedsCpp =
    R"(if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CXX_COMPILER_LOADED)
  message(FATAL_ERROR "This model has operators in C++. Add CXX to your project's languages.")
endif()
)";

std::string summary_of(const Interface& interface) {
  return fmt::format("The model {}, as Ingot compiled it.", interface.name);
}

bool has_cpp(const Files& code) {
  return std::ranges::any_of(code, [](const auto& x) { return x.first.ends_with(".cpp"); });
}

void check_name_length(const Interface& interface, std::string_view tool, size_t most) {
  if (interface.prefix().size() > most)
    fail("for {}, a library's name has at most {} characters, and {} has more; give a shorter name",
         tool, most, quote(interface.prefix()));
}

Files cmake_manifest(const Interface& interface, const Files& code) {
  std::string sources;
  for (const auto& [path, text] : code) {
    if (path.ends_with(".c") || path.ends_with(".cpp")) sources += "\n  " + path;
  }
  const bool needs_cpp = has_cpp(code);
  return {{"CMakeLists.txt", fmt::format(kCMakeLibrary, interface.prefix(),
                                         needs_cpp ? kCMakeNeedsCpp : "", needs_cpp ? "C CXX" : "C",
                                         sources, needs_cpp ? "c_std_11 cxx_std_17" : "c_std_11")}};
}

Files arduino_manifest(const Interface& interface) {
  check_name_length(interface, "Arduino", 63);
  // Each of these fields is required, though a model has no page for its url.
  const std::string properties = fmt::format(
      "name={0}\nversion={1}\nauthor=Ingot\nmaintainer=Ingot\nsentence={2}\nparagraph=It needs no "
      "heap and no other library.\ncategory=Data "
      "Processing\nurl=\narchitectures=*\nincludes={0}.h\n",
      interface.prefix(), kLibraryVersion, summary_of(interface));
  return {{"library.properties", properties},
          {"examples/RunOnce/RunOnce.ino", example_sketch(interface)}};
}

Files platformio_manifest(const Interface& interface, const Files& code) {
  check_name_length(interface, "PlatformIO", 100);
  const char* flags = has_cpp(code) ? "-std=gnu++17 -lm" : "-lm";
  const nlohmann::ordered_json fields{{"name", interface.prefix()},
                                      {"version", kLibraryVersion},
                                      {"description", summary_of(interface)},
                                      {"keywords", {"inference"}},
                                      {"frameworks", "*"},
                                      {"platforms", "*"},
                                      {"headers", interface.prefix() + ".h"},
                                      {"build", {{"flags", flags}}}};
  return {{"library.json", fields.dump(2) + "\n"}};
}

}  // namespace

Files laid_out(const Library& library, std::string_view layout) {
  const Interface& interface = library.interface;
  // Arduino's tools look for headers only in src.
  const std::string include_folder = layout == "arduino" ? "src/" : "include/";
  Files files;
  for (const auto& [path, text] : library.files) {
    if (path.starts_with(kSourceFolder)) files["src/" + path.substr(kSourceFolder.size())] = text;
    if (path.starts_with(kIncludeFolder))
      files[include_folder + path.substr(kIncludeFolder.size())] = text;
  }
  files.merge(layout == "cmake"     ? cmake_manifest(interface, files)
              : layout == "arduino" ? arduino_manifest(interface)
                                    : platformio_manifest(interface, files));
  files["metadata.json"] = library.files.at("metadata.json");
  Files in_folder;
  for (auto& [path, text] : files) in_folder[interface.prefix() + "/" + path] = std::move(text);
  return in_folder;
}

}  // namespace ingot::micro
