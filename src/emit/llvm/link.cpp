// Links ELF files.
#include "base/vectors.hpp"
#include "emit/llvm/linker.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot::emit {
namespace {

bundled::Platform linux_for(const Machine& machine) {
  return machine.architecture == Architecture::Aarch64 ? bundled::aarch64() : bundled::x86_64();
}

std::string link_elf(std::vector<Object> objects, const Machine& machine,
                     const Operators& operators, const std::vector<std::string>& flags,
                     const std::vector<std::string_view>& libraries = {}) {
  return linked_by("ld.lld", with_runtime(std::move(objects), linux_for(machine), operators),
                   joined(flags, std::vector<std::string>{"--discard-all", "-znoexecstack"}),
                   libraries);
}

}  // namespace

std::string link(std::vector<Object> objects, const Machine& machine, const std::string& symbol,
                 const Operators& operators) {
  const ScratchFile exports(fmt::format("{{ global: {}; local: *; }};", symbol));
  // The weights come last, in a segment of their own, so no other address depends on their size.
  const ScratchFile layout(
      fmt::format("SECTIONS {{ {0} : {{ *({0}) }} }} INSERT AFTER .bss;", kWeightsSection));
  std::vector<std::string> flags{"-shared",
                                 "--gc-sections",
                                 "--eh-frame-hdr",
                                 "-znow",
                                 "--script=" + layout.path().string(),
                                 "--version-script=" + exports.path().string(),
                                 fmt::format("--defsym={}={}", symbol, kEntrySymbol)};
  for (const auto& code : operators) {
    for (const auto& [name, path] : code->libraries) flags.push_back(path);
    if (!code->search_path.empty()) flags.push_back("--rpath=" + code->search_path);
  }
  return link_elf(std::move(objects), machine, operators, flags, linux_for(machine).libraries);
}

std::string link_relocatable(std::vector<Object> objects, const Machine& machine,
                             const Operators& operators) {
  // A group that two models share would be dropped from the second, whose symbols have other names.
  std::vector<std::string> flags{"--relocatable", "--force-group-allocation"};
  // The tables that an operator's exceptions unwind by would count as unused.
  if (std::ranges::all_of(operators, [](const auto& code) { return code->object.empty(); }))
    flags = joined(flags, std::vector<std::string>{"--gc-sections",
                                                   fmt::format("--undefined={}", kEntrySymbol)});
  return link_elf(std::move(objects), machine, operators, flags);
}

}  // namespace ingot::emit
