// Runs lld inside this process, on scratch files.
#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include <future>
#include <list>
#include <mutex>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/vectors.hpp"
#include "emit/llvm/bundled.hpp"
#include "emit/llvm/emit.hpp"
#include "runtime/artifact_file.hpp"

LLD_HAS_DRIVER(elf)

namespace ingot::emit {
namespace {

/// lld replaces a regular file by renaming another over it, but writes straight into a pipe. Only
/// /proc can name one, so without that it does write a file.
class LinkerOutput {
 public:
  explicit LinkerOutput(size_t expected_bytes) {
    if (!has_descriptor_paths()) {
      path_ = folder_.emplace() / "model.so";
      return;
    }
    if (pipe2(ends_, O_CLOEXEC) != 0) fail("can't link: no file descriptor is left");
    path_ = path_of_descriptor(ends_[1]);
    content_ = std::async(std::launch::async, [=, this] {
      std::string content;
      content.reserve(expected_bytes);
      char block[1 << 16];
      for (ssize_t count = 0; (count = read(ends_[0], block, sizeof block)) != 0;) {
        if (count > 0) content.append(block, count);
      }
      close(ends_[0]);
      return content;
    });
  }

  const std::string& path() const { return path_; }

  /// Must be called, once.
  std::string finish() {
    if (folder_) return std::filesystem::exists(path_) ? std::string(MappedFile(path_).text()) : "";
    close(ends_[1]);
    return content_.get();
  }

 private:
  std::optional<TemporaryFolder> folder_;
  std::string path_;
  int ends_[2] = {};
  std::future<std::string> content_;
};

bundled::Platform platform_of(const Machine& machine) {
  return machine.architecture == Architecture::Aarch64 ? bundled::aarch64() : bundled::x86_64();
}

/// The runtime and the operators' code follow the objects, and `flags` follow those.
std::string run_linker(std::vector<Object> objects, const Machine& machine,
                       const Operators& operators, const std::vector<std::string>& flags) {
  objects.emplace_back(platform_of(machine).runtime);
  for (const auto& code : operators) {
    if (!code->object.empty()) objects.push_back(code->object);
  }
  // An archive takes one descriptor, however many objects there are.
  ScratchFile archive(kArchiveMagic);
  size_t bytes = 0;
  for (int number = 0; const Object& object : objects) {
    archive.write(archive_member_header(fmt::format("{}.o/", number++), object.size()));
    archive.write(object);
    archive.write(object.size() % 2 == 0 ? "" : "\n");
    bytes += object.size();
  }

  static std::mutex lld_has_globals;
  const std::lock_guard lock(lld_has_globals);
  LinkerOutput output(bytes);
  // Two libraries of operators may each have one of the C++ library's unique symbols.
  const std::vector<std::string> arguments =
      joined(std::vector<std::string>{"ld.lld", "-o", output.path(), "--threads=1", "--discard-all",
                                      "-znoexecstack", "--allow-multiple-definition",
                                      "--whole-archive", archive.path()},
             flags);
  std::string problems;
  llvm::raw_string_ostream problem_stream(problems);
  // lld frees its sections only when the thread that made them ends.
  const lld::Result result =
      std::async(std::launch::async, [&] {
        return lld::lldMain(transformed(arguments, std::mem_fn(&std::string::c_str)),
                            problem_stream, problem_stream, {{lld::Gnu, &lld::elf::link}});
      }).get();
  std::string linked = output.finish();
  if (result.retCode != 0) bug("linking failed: " + problems);
  return linked;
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
  std::list<ScratchFile> stubs;
  for (const std::string_view stub : platform_of(machine).stubs)
    flags.push_back(stubs.emplace_back(stub).path());
  return run_linker(std::move(objects), machine, operators, flags);
}

std::string link_relocatable(std::vector<Object> objects, const Machine& machine,
                             const Operators& operators) {
  // A group that two models share would be dropped from the second, whose symbols have other names.
  std::vector<std::string> flags{"--relocatable", "--force-group-allocation"};
  // The tables that an operator's exceptions unwind by would count as unused.
  if (std::ranges::all_of(operators, [](const auto& code) { return code->object.empty(); }))
    flags = joined(flags, std::vector<std::string>{"--gc-sections",
                                                   fmt::format("--undefined={}", kEntrySymbol)});
  return run_linker(std::move(objects), machine, operators, flags);
}

}  // namespace ingot::emit
