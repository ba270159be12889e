// Runs lld inside this process, on scratch files.
#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include <future>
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

}  // namespace

std::string link(std::vector<Object> objects, const Machine& machine, const std::string& symbol,
                 const std::vector<std::shared_ptr<const loops::LinkedCode>>& operators) {
  const bundled::Platform platform =
      machine.architecture == Architecture::Aarch64 ? bundled::aarch64() : bundled::x86_64();
  // An archive takes one descriptor, however many objects there are.
  ScratchFile archive("!<arch>\n");
  size_t bytes = 0;
  objects.emplace_back(platform.runtime);
  // Two libraries of operators may each have one of the C++ library's unique symbols.
  std::vector<std::string> for_operators{"--allow-multiple-definition"};
  for (const auto& code : operators) {
    if (!code->object.empty()) objects.push_back(code->object);
    for (const auto& [name, path] : code->libraries) for_operators.push_back(path);
    if (!code->search_path.empty()) for_operators.push_back("--rpath=" + code->search_path);
  }
  for (int number = 0; const Object& object : objects) {
    archive.write(fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n",
                              fmt::format("{}.o/", number++), 0, 0, 0, 644, object.size()));
    archive.write(object);
    archive.write(object.size() % 2 == 0 ? "" : "\n");
    bytes += object.size();
  }
  const ScratchFile libc(platform.libc_stub);
  const ScratchFile libm(platform.libm_stub);
  const ScratchFile exports(fmt::format("{{ global: {}; local: *; }};", symbol));
  // The weights come last, in a segment of their own, so no other address depends on their size.
  const ScratchFile layout(
      fmt::format("SECTIONS {{ {0} : {{ *({0}) }} }} INSERT AFTER .bss;", kWeightsSection));

  static std::mutex lld_has_globals;
  const std::lock_guard lock(lld_has_globals);
  LinkerOutput output(bytes);
  std::vector<std::string> arguments{"ld.lld",
                                     "-shared",
                                     "-o",
                                     output.path(),
                                     "--threads=1",
                                     "--gc-sections",
                                     "--discard-all",
                                     "--eh-frame-hdr",
                                     "-znow",
                                     "-znoexecstack",
                                     "--script=" + layout.path().string(),
                                     "--version-script=" + exports.path().string(),
                                     fmt::format("--defsym={}=embedded_entry", symbol),
                                     "--whole-archive",
                                     archive.path()};
  arguments =
      joined(arguments, for_operators, std::array{libc.path().string(), libm.path().string()});
  std::string problems;
  llvm::raw_string_ostream problem_stream(problems);
  // lld frees its sections only when the thread that made them ends.
  const lld::Result result =
      std::async(std::launch::async, [&] {
        return lld::lldMain(transformed(arguments, std::mem_fn(&std::string::c_str)),
                            problem_stream, problem_stream, {{lld::Gnu, &lld::elf::link}});
      }).get();
  std::string library = output.finish();
  if (result.retCode != 0) bug("linking failed: " + problems);
  return library;
}

}  // namespace ingot::emit
