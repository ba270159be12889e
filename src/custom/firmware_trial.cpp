#include "custom/firmware_trial.hpp"

#include <dlfcn.h>

#include <regex>
#include <sstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot {
namespace {

std::vector<std::string> symbols_of(const Command& arguments) {
  std::istringstream lines(
      run_program(joined(program_from("NM", "nm"), Command{"--format=posix"}, arguments)));
  std::vector<std::string> symbols;
  for (std::string line; std::getline(lines, line);)
    symbols.push_back(line.substr(0, line.find_first_of(" @")));
  return symbols;
}

/// The first name in a symbol of C++, or all of one of C. Empty for the standard library's.
std::string outermost_name(const std::string& symbol) {
  if (!symbol.starts_with('_')) return symbol.find('.') == std::string::npos ? symbol : "";
  std::smatch match;
  if (!std::regex_search(symbol, match, std::regex("^_Z(?:[a-z]{2}|T[VIS])?[NRKVPO]*([0-9]+)")))
    return "";
  const std::string name = symbol.substr(match.length(), std::stoi(match[1]));
  return name == "ingot" || name.starts_with('_') ? "" : name;
}

bool is_mathematical(const std::string& symbol) {
  const std::shared_ptr<void> library(dlopen("libm.so.6", RTLD_NOW), dlclose);
  Dl_info found{};
  return dladdr(dlsym(library.get(), symbol.c_str()), &found) != 0 &&
         std::filesystem::path(found.dli_fname).filename().string().starts_with("libm");
}

void check_need(const std::string& symbol) {
  const auto is = [&](const char* pattern) {
    return std::regex_match(symbol, std::regex(pattern));
  };
  if (is("mem(cpy|move|set|cmp|chr)|str(n?(cmp|cpy|cat|len)|r?chr|str)|stpcpy|bcmp|l{0,2}(abs|div)|"
         "qsort|bsearch|__errno_location|__ctype_.*|_GLOBAL_OFFSET_TABLE_") ||
      is_mathematical(symbol))
    return;
  if (is("_Z(nw|na|dl|da).*|.*basic_string.*|.*alloc|free|posix_memalign"))
    fail(
        "its kernel uses the heap, as `new`, malloc, std::vector and std::string do, and firmware "
        "has none; use arrays of a fixed size, and read lists and text with `auto`");
  fail(
      "its kernel needs {}, and firmware has only the functions of <math.h> and <string.h>; give "
      "other code as sources, or leave it out where INGOT_FIRMWARE is defined",
      quote(trimmed(run_program({"c++filt", symbol}))));
}

}  // namespace

std::set<std::string> try_as_firmware(const std::map<std::string, std::string>& files,
                                      const std::vector<std::string>& entries) {
  const TemporaryFolder work;
  const Command compiler = program_from("CXX", "c++");
  for (const auto& [name, text] : files) write_file(work / name, text);
  Command objects;
  std::set<std::string> names;
  for (const auto& [name, text] : files) {
    if (name.ends_with(".h")) continue;
    // Unoptimised C++ keeps the inline functions, whose names may clash as well.
    const Command language = name.ends_with(".c")
                                 ? Command{"-x", "c", "-std=gnu11", "-O2"}
                                 : Command{"-std=gnu++17", "-O0", "-fno-exceptions", "-fno-rtti"};
    objects.push_back(work / (name + ".o"));
    with_context(
        [] { return "it doesn't compile without exceptions, a heap or constructors"; },
        [&] {
          run_program(joined(compiler, language,
                             Command{"-w", "-fPIC", "-fno-stack-protector", "-U_FORTIFY_SOURCE",
                                     "-ffunction-sections", "-fdata-sections", "-c", work / name,
                                     "-o", objects.back()}));
        });
    for (const std::string& symbol : symbols_of({"-g", "--defined-only", objects.back()}))
      names.insert(outermost_name(symbol));
  }
  names.erase("");

  write_file(work / "exports",
             fmt::format("{{ global: {}; local: *; }};", fmt::join(entries, "; ")));
  run_program(joined(compiler,
                     Command{"-shared", "-nostdlib", "-o", work / "trial.so", "-Wl,--gc-sections",
                             "-Xlinker", "--version-script=" + work / "exports"},
                     objects, Command{"-lgcc"}));
  if (find_section(MappedFile(work / "trial.so").bytes(), ".init_array"))
    fail(
        "its sources have a global object with a constructor, as <iostream> does, and firmware "
        "runs none; make that constexpr, or leave it out where INGOT_FIRMWARE is defined");
  std::vector<std::string> needs = symbols_of({"-D", "-u", work / "trial.so"});
  // The heap is the likeliest cause of the others.
  std::ranges::stable_partition(needs, [](const std::string& x) { return x.starts_with("_Zn"); });
  std::ranges::for_each(needs, check_need);
  return names;
}

}  // namespace ingot
